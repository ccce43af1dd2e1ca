{{ include "quintet.monitoring" (dict "root" .) }}
