# What `bench --ssh` runs on the board, in the folder that holds one folder for each target.
# Arguments: the target, the size of the archive that will arrive on standard input, and the command.
# The host keeps standard input open to the end, so its closing early means that the host has gone.
set -eu
top=$PWD

exec 9<.
flock -w 10 9 || { echo "another edge-ids bench is running on this board" && exit 1; }

# Only installed packages are kept. This also takes what a power cut or an earlier release left.
remove_rows() { find "$top" -mindepth 2 -maxdepth 2 ! -name .venv -exec rm -rf {} +; }
job='' watcher=''
stop_job() { [ -z "$job" ] || kill -s KILL -- "$job" "-$job" 2>/dev/null || :; }
trap 'stop_job; kill $watcher 2>/dev/null || :; remove_rows' EXIT
trap 'exit 1' HUP INT TERM PIPE

remove_rows
cd "$1"
export TMPDIR="$PWD/tmp"
mkdir "$TMPDIR"
echo "edge-ids: send the archive"
head -c "$2" | tar -xzmf - --no-same-owner

exec 3<&0
setsid sh -c "$3" 9<&- &
job=$!
{ read -r _ <&3 || stop_job; } 9<&- &
watcher=$!
wait "$job"
echo "edge-ids: results follow"
cat report/results.json
