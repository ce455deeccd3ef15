name: wq
