# Apart from the base, so that all overlays share it and `kubectl delete -k` of one leaves it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [claim.yaml]
