{{ include "quintet.crds" . | replace "scylla.scylladb.com" .Values.apiGroup }}
