{{ include "quintet.releaseJob" (dict "root" . "flags" (include "deployment-splitter.flags" .)) }}
