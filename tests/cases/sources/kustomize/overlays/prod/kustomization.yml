resources: [../../base]
namePrefix: prod-
