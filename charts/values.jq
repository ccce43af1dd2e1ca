# Makes a chart's schema from its values and their comments. A value has the type of its default, and
# a map takes the keys of its default alone, unless `refinement` says otherwise.
#
# $comments lists {path, comment} for every key.

def time_unit: "(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?|[SMHDW])";
def duration: {pattern: "^(([0-9]*\\.)?[0-9]+ ?\(time_unit) ?)+$", not: {pattern: "^[^1-9]+$"}};
# For a value that a template reads too.
def go_duration: duration | .pattern = "^(([0-9]*\\.)?[0-9]+(ms|s|m|h))+$";
def two_seconds_or_more: duration | .not.pattern += "|^(0*[01]?(\\.[0-9]+)? ?[sS][a-z]*|0*1?[0-9]{1,3} ?ms)$";
def or_empty: .pattern += "|^$";
def list_of($item): {type: "array", items: $item};
def object_with($key): {type: "object", required: [$key]};

# By a value's own name, wherever it stands.
def refinement($name):
  def is(names): $name | IN(names);
  if is("logFormat") then {enum: ["text", "json"]}
  elif is("pullPolicy") then {enum: ["Always", "IfNotPresent", "Never"]}
  elif is("volumeMode") then {enum: ["", "Block", "Filesystem"]}
  elif is("dial") then {enum: ["pods", "service"]}
  elif is("firstCall") then {enum: ["mtls", ""]}
  elif is("apiGroup") then {enum: ["scylla.scylladb.com", "quintet.dev"]}
  elif is("repository", "rootNamespace", "clusterDomain", "grafanaImage", "prometheusVersion") then {minLength: 1}
  elif is("namespacesFolder") then {pattern: "^/."}
  elif is("tag") then {type: ["string", "integer"], minLength: 1}
  elif is("digest") then {pattern: "^sha256:[0-9a-f]{64}$"} | or_empty
  elif is("replicas", "terminationGracePeriodSeconds") then {minimum: 0}
  elif is("maxHeld", "maxHeldPerService") then {minimum: 1}
  elif is("resyncInterval") then {minimum: 1, maximum: 86400}
  elif is("maxUnavailable") then {type: ["integer", "string"], minimum: 0, pattern: "^[0-9]+%$"}
  elif is("settleTime", "pollingInterval", "failoverAfter", "failbackAfter", "spillAfter", "prometheusWindow") then duration
  elif is("holdTimeout") then go_duration
  elif is("silenceAfter") then two_seconds_or_more
  elif is("forgetAfter") then two_seconds_or_more | or_empty
  elif is("interval") then {pattern: "^([0-9]+h)?([0-9]+m)?([0-9]+s)?$"}
  elif is("hubId") then {pattern: "^[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?$"}
  elif is("watchNamespaces") then list_of({type: "string", pattern: "^(\\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$"})
  elif is("extraArgs", "prometheusAllowedAddresses", "deviceFolders", "disabled") then list_of({type: "string"})
  elif is("extraEnv", "extraVolumes", "imagePullSecrets") then list_of(object_with("name"))
  elif is("extraVolumeMounts") then list_of({type: "object", required: ["name", "mountPath"]})
  elif is("topologySpreadConstraints") then list_of(object_with("topologyKey"))
  elif is("tolerations", "metricsFrom", "trafficFrom", "egress") then list_of({type: "object"})
  elif is("labels", "commonLabels", "commonAnnotations", "podLabels", "podAnnotations", "nodeSelector") then
    {additionalProperties: {type: "string"}}
  elif is("resources") then {additionalProperties: false, properties: {requests: {type: "object"}, limits: {type: "object"}, claims: {type: "array"}}}
  elif is("affinity") then {additionalProperties: false, properties: {nodeAffinity: {}, podAffinity: {}, podAntiAffinity: {}}}
  else {} end;

def description($path):
  first($comments[] | select(.path == $path).comment | select(. != "") | gsub("\n"; " ")) // error("\($path | join(".")) has no comment");

# Helm drops a key that is set to null. That may empty a list or a free map, and nothing else.
def fixed_keys:
  [to_entries[] | select((.value | type != "array") and (refinement(.key) | has("additionalProperties") | not)) | .key];

def schema($path):
  refinement($path[-1]) as $refinement
  | {type: (type | sub("number"; "integer"))}
  + if type == "object" and ($refinement | has("additionalProperties") | not) then
      {additionalProperties: false, required: fixed_keys, properties: with_entries(.key as $key | .value |= {description: description($path + [$key])} + schema($path + [$key]))}
    else $refinement end;

{"$schema": "http://json-schema.org/draft-07/schema#"} + schema([])
| .properties += {
    global: {description: "What Helm gives every subchart. It is not used."},
    enabled: {description: "For a parent chart's condition. It is not used.", type: "boolean"},
  }
