{{ include "quintet.releaseJob" (dict "root" . "extra" (include "scylla-monitoring.extra" .)) }}
