apiVersion: v1
kind: ResourceQuota
metadata:
  name: << service.name >>
spec:
  hard: {pods: "20"}
