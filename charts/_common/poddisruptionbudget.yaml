{{ include "quintet.podDisruptionBudget" (dict "root" . "values" .Values) }}
