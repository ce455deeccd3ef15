name: scpf
