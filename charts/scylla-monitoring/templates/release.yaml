{{ include "quintet.releaseJob" (dict "root" . "flags" (include "scylla-monitoring.flags" .)) }}
