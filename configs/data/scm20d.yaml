name: scm20d
