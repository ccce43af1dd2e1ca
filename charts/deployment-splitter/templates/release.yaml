{{ include "quintet.releaseJob" (dict "root" . "extra" (include "deployment-splitter.extra" .)) }}
