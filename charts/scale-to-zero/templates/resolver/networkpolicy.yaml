{{- $resolver := dict "root" . "component" "resolver" }}
{{- /* Services get their ports while it runs, and their pods may be anywhere. */}}
{{- $ports := list (dict "port" 10000 "endPort" 29999) (dict "port" 8012) }}
{{- $pods := list (dict "to" (list (dict "namespaceSelector" dict))) }}
{{ include "quintet.trafficPolicy" (merge (dict "ports" $ports "egress" $pods) $resolver) }}
