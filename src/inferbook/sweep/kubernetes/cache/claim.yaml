apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: inferbook-cache
spec:
  accessModes: [ReadWriteOnce]  # for pods on several nodes: ReadWriteMany, with a storage class that has it
  resources:
    requests:
      storage: 500Gi
