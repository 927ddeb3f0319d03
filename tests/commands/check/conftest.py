from support.helm import each_helm, home, root, server  # noqa: F401
