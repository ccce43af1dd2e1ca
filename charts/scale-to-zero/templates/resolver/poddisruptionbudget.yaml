{{ include "quintet.podDisruptionBudget" (dict "root" . "component" "resolver" "values" .Values.resolver) }}
