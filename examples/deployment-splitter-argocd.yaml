apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.quintet.dev_DeploymentSplit: |
    local status = obj.status or {}
    local health = {status = "Progressing"}
    if status.observedGeneration ~= obj.metadata.generation then return health end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.type == "Stalled" then return {status = "Degraded", message = condition.message} end
      if condition.type == "Ready" then
        health.message = condition.message
        if condition.status == "True" then health.status = "Healthy" end
      end
    end
    return health
