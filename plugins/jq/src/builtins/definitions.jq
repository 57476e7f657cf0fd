# Paths
def _update(target; f): _update_paths([path(target)]; f);
def setpath($path; $value): _update_paths([$path]; $value);
def delpaths($paths): _delete_paths($paths);
def del(target): _delete_paths([path(target)]);
def pick(target): reduce path_value(target) as [$path, $value] (null; setpath($path; $value));
def leaf_paths: paths(scalars);

# Objects and arrays
def add(values): reduce values as $value (null; . + $value) | _calculated;
def add: add(.[]);
def nth($n; values): if $n < 0 then error("nth needs an index from 0") else first(skip($n; values)) end;
def from_entries:
  reduce .[] as $entry ({};
    . + {
      ($entry | first((.key, .k, .name, .Name, .K, .Key | values), null) | tostring):
        ($entry | if has("value") then .value elif has("v") then .v else .Value end)
    });
def with_entries(f): to_entries | map(f) | from_entries;
def IN(values): any(values == .; .);
def IN(source; values): any(source == values; .);
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);

# Text
def tonumber: if isnumber then . else _number end;
def trimstr($ends): ltrimstr($ends) | rtrimstr($ends);
def _replace($old; $new): . / $old | join($new);
def @csv: map(if isstring then "\"" + _replace("\""; "\"\"") + "\"" end) | join(",");
def @tsv:
  map(if isstring then
    _replace("\\"; "\\\\") | _replace("\t"; "\\t") | _replace("\n"; "\\n") | _replace("\r"; "\\r")
  end) | join("\t");

# Regular expressions
def test($regex; $flags): _test($regex; $flags);
def match($regex; $flags): _match($regex; $flags)[];
def capture($regex; $flags): _pieces($regex; $flags)[] | objects;
def scan($regex; $flags):
  match($regex; $flags + "g") | if .captures == [] then .string else [.captures[].string] end;
def splits($regex; $flags): _pieces($regex; $flags + "g")[] | strings;
def split($regex; $flags): [splits($regex; $flags)];
def sub($regex; replacement; $flags):
  def replaced: first(replacement, error("the replacement gave no result"));
  reduce _pieces($regex; $flags)[] as $piece (""; . + ($piece | if isobject then replaced end));
def gsub($regex; replacement; $flags): sub($regex; replacement; $flags + "g");
def test($regex): test($regex; null);
def match($regex): match($regex; null);
def capture($regex): capture($regex; null);
def scan($regex): scan($regex; null);
def splits($regex): splits($regex; null);
def sub($regex; replacement): sub($regex; replacement; null);
def gsub($regex; replacement): sub($regex; replacement; "g");

# Times
def todateiso8601: strftime("%Y-%m-%dT%H:%M:%SZ");
def todate: todateiso8601;
def fromdate: fromdateiso8601;
