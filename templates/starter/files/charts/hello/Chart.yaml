apiVersion: v2
name: hello
description: A first service.
version: 0.1.0
