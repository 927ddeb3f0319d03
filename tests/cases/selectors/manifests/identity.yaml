apiVersion: v1
kind: ConfigMap
metadata:
  name: identity
data:
  store: << shared.store >>
  banner: "{{ shop }} << shared.host >> ${X}"
