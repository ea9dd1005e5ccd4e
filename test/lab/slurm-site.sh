# shellcheck shell=bash disable=SC2154
# What makes the Slurm lab as harsh as a real site. Part of slurm-lab, whose variables and functions it uses.
# shellcheck source-path=SCRIPTDIR source=tools.sh
. "$(dirname "${BASH_SOURCE[0]}")/tools.sh"

# Not in root's home, which the limited user cannot read.
TOOLS=$(realpath -m "${LAB_SLURM_TOOLS:-/var/cache/spflow-lab}")
NEWER=$TOOLS/slurm-24.11
SITE_SETTINGS=(LAB_SLURM LAB_TRACKER LAB_MEMORY LAB_LIMITS LAB_PREEMPT LAB_CACHE LAB_USER)
LIMITED=65534
QUICK_DATABASE=(--debug-no-sync --innodb-{log-file-size=4M,flush-method=nosync,flush-log-at-trx-commit=0,file-per-table=0})

install_site() {
  install_packages bindfs patchelf slurmdbd mariadb-{server,client}-core
  once slurm-24.11 unpack_newer_slurm &
  once database mariadb-install-db --no-defaults --user=root --datadir="$TOOLS/database" --skip-test-db \
    "${QUICK_DATABASE[@]}" >/dev/null
  wait $!
}

# Debian 13's packages with all their libraries. Only Slurm's own programs load those, so tasks see this machine.
unpack_newer_slurm() {
  local mirror deb file libs
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | sed -n 1p)
  mkdir -p apt/{lists,archives}/partial
  touch apt/status
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >apt/sources.list
  local apart=(-o "Dir::State=$PWD/apt" -o "Dir::State::status=$PWD/apt/status" -o "Dir::Cache=$PWD/apt"
    -o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null -o Acquire::Languages=none)
  apt_get "${apart[@]}" update
  apt_get "${apart[@]}" install -y --download-only --no-install-recommends slurmctld slurmd slurmdbd slurm-client
  for deb in apt/archives/{slurm,lib,zlib,mariadb}*.deb; do dpkg-deb -x "$deb" .; done
  rm -rf apt usr/share
  libs=$(dirname "$PWD"/usr/lib/*/libc.so.6)
  rm "$libs"/slurm-wlm/mpi_pmix*
  patchelf --remove-rpath "$libs"/slurm-wlm/*.so
  mkdir bin
  for file in usr/bin/s{acct,acctmgr,alloc,batch,cancel,control,diag,info,prio,queue,run,share,stat} \
    usr/sbin/slurm{ctld,d,dbd,stepd}; do
    cp -L "$(find "$file" "$file-wlm" -type f 2>/dev/null | head -1)" "bin/${file##*/}"
    patchelf --set-interpreter "$(echo "$libs"/ld-linux*)" "bin/${file##*/}"
    patchelf --force-rpath --set-rpath "$libs/slurm-wlm:$libs" "bin/${file##*/}"
  done
  ln -s "$libs/slurm-wlm" plugins
}

# A lab keeps the settings that it was started with.
choose_site() {
  case ${LAB_SITE:-kind} in
    kind) ;;
    harsh) : "${LAB_SLURM=24.11}" "${LAB_TRACKER=cgroup}" "${LAB_MEMORY=cgroup}" "${LAB_PREEMPT=CANCEL}" \
      "${LAB_LIMITS=MaxSubmitJobsPerUser=100}" "${LAB_CACHE=30}" "${LAB_USER=limited}" ;;
    *) die "LAB_SITE is kind or harsh" ;;
  esac
  local name
  for name in "${SITE_SETTINGS[@]}"; do printf '%s=%q\n' "$name" "${!name:-}"; done >"$dir/site"
  load_site
  [[ $LAB_SLURM =~ ^(|24\.11)$ && $LAB_TRACKER =~ ^(|linuxproc|cgroup|pgid)$ && $LAB_MEMORY =~ ^(|cgroup)$ &&
    $LAB_PREEMPT =~ ^(|CANCEL|REQUEUE)$ && $LAB_CACHE =~ ^[0-9]*$ && $LAB_USER =~ ^(|limited)$ ]] ||
    die "one of ${SITE_SETTINGS[*]} has a value that is not in the usage"
  [[ ! $LAB_SLURM$LAB_LIMITS$LAB_CACHE ]] || need_tools slurm-24.11 database
  ! has_cgroups || check_cgroups
}

load_site() {
  local name
  for name in "${SITE_SETTINGS[@]}"; do printf -v "$name" ''; done
  # shellcheck disable=SC1091
  [[ ! -f $dir/site ]] || . "$dir/site"
  [[ ! $LAB_SLURM ]] || PATH=$NEWER/bin:$PATH
}

has_cgroups() { [[ $LAB_TRACKER == cgroup || $LAB_MEMORY ]]; }
check_cgroups() { [[ -d /sys/fs/cgroup/freezer ]] || die "Slurm's cgroups need the cgroup v1 layout here"; }

check_site() {
  need_tools slurm-24.11 database
  check_cgroups
  [[ -c /dev/fuse ]] || die "the caching mount needs /dev/fuse"
  unshare --user true || die "the limited user needs user namespaces"
}

# Lines for slurm.conf.
site_conf() {
  echo "ProctrackType=proctrack/${LAB_TRACKER:-linuxproc}"
  [[ ! $LAB_SLURM ]] || echo "PluginDir=$NEWER/plugins"
  if [[ $LAB_MEMORY ]]; then
    echo TaskPlugin=task/cgroup
    printf '%s\n' ConstrainRAMSpace=yes ConstrainSwapSpace=yes >>"$dir/cgroup.conf"
  else
    printf '%s\n' TaskPlugin=task/none JobAcctGatherParams=OverMemoryKill
  fi
  [[ ! $LAB_PREEMPT ]] || printf '%s\n' PreemptType=preempt/partition_prio "PreemptMode=$LAB_PREEMPT" \
    'PartitionName=urgent Nodes=n[1-4] PriorityTier=9 PreemptMode=OFF'
  [[ ! $LAB_LIMITS ]] || printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=127.0.0.1 \
    "AccountingStoragePort=$1" "AccountingStoragePass=$dir/munge.sock" AccountingStorageEnforce=limits,qos
  # All nodes share one kernel, which would count the user's processes on all of them against one limit.
  [[ ! $LAB_USER ]] || echo PropagateResourceLimitsExcept=NPROC
}

start_accounting() {
  local port is_new=''
  port=$(sed -n 's/^AccountingStoragePort=//p' "$SLURM_CONF")
  [[ -d $dir/state/database ]] || { is_new=1; cp -r "$TOOLS/database" "$dir/state/"; }
  (umask 077; cat >"$dir/slurmdbd.conf") <<END
$(grep -E '^(AuthInfo|PluginDir|SlurmUser)=' "$SLURM_CONF")
CommunicationParameters=NoInAddrAny
DbdHost=localhost
DbdPort=$port
PidFile=$dir/state/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
END
  start mariadbd mariadbd --no-defaults --user=root "--datadir=$dir/state/database" "--socket=$dir/state/database.sock" \
    --skip-networking "${QUICK_DATABASE[@]}"
  need mariadbd test -S "$dir/state/database.sock"
  start slurmdbd env MARIADB_TLS_DISABLE_PEER_VERIFICATION=1 "MYSQL_UNIX_PORT=$dir/state/database.sock" slurmdbd -D
  need slurmdbd listening "$port"
  [[ $is_new ]] || return 0
  # shellcheck disable=SC2086
  {
    sacctmgr -i add cluster lab
    sacctmgr -i add account lab
    sacctmgr -i add user "root,$(id -nu "$LIMITED")" account=lab
    sacctmgr -i modify qos normal set $LAB_LIMITS
  } >>"$dir/log/sacctmgr.log" 2>&1 || die "accounting could not be set up; see $dir/log"
}

# Each node's cgroups are new children of the caller's, so the caller's limits still apply.
make_cgroups() {
  local kinds path cg
  remove_cgroups "$1"
  while IFS=: read -r _ kinds path; do
    [[ $kinds =~ ^(freezer|memory)$ ]] || continue
    cg=/sys/fs/cgroup/$kinds${path%/}/spflow-lab-$$-$1
    echo "$cg" >>"$dir/run/$1.cgroups"
    mkdir "$cg"
  done </proc/self/cgroup
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -delete; }
remove_cgroups() {
  local cg
  [[ -f $dir/run/$1.cgroups ]] || return 0
  while read -r cg; do within 30 remove_cgroup "$cg" || die "$cg is still in use"; done <"$dir/run/$1.cgroups"
  rm "$dir/run/$1.cgroups"
}

# In a node's own mount namespace: makes its cgroups the only ones that Slurm can see.
enter_cgroups() {
  local cg kind
  while read -r cg; do echo $$ >"$cg/cgroup.procs"; done <"$dir/run/$1.cgroups"
  mount -t tmpfs tmpfs /sys/fs/cgroup
  for kind in freezer memory; do
    mkdir "/sys/fs/cgroup/$kind"
    unshare --cgroup mount -t cgroup -o "$kind" cgroup "/sys/fs/cgroup/$kind"
  done
}

# Prints the command that puts a cache in front of the shared folder. Its files' attributes are cached for $1 seconds.
# What root writes on the disk is the limited user's behind it.
caching_mount() {
  echo bindfs -o "nonempty,negative_timeout=$LAB_CACHE,entry_timeout=$1,attr_timeout=$1" \
    "${LAB_USER:+--map=0/$LIMITED:@0/@$LIMITED}" "$dir/shared" "$dir/shared"
}

# Writes DIR/login. In a user namespace of its own, the user's processes on the nodes do not count against its limit.
start_login() {
  local enter=() limits='' pid
  if [[ $LAB_CACHE ]]; then
    # shellcheck disable=SC2046
    start mount unshare --mount $(caching_mount "$LAB_CACHE") -f
    pid=$(pid_of mount)
    need "the caching mount" grep -q " $dir/shared fuse" "/proc/$pid/mounts"
    enter+=("--mount=/proc/$pid/ns/mnt")
  fi
  if [[ $LAB_USER ]]; then
    start user unshare --user sleep infinity
    pid=$(pid_of user)
    need "the limited user" grep -qx sleep "/proc/$pid/comm"
    grep -q . "/proc/$pid/uid_map" || echo '0 0 65536' | tee "/proc/$pid/"{u,g}id_map >/dev/null
    enter+=("--user=/proc/$pid/ns/user" "--setuid=$LIMITED" "--setgid=$LIMITED")
    limits="prlimit --nofile=1024 --nproc=512 env HOME=$dir/home USER=$(id -nu "$LIMITED") LOGNAME=$(id -nu "$LIMITED")"
    install -d -o "$LIMITED" -g "$LIMITED" "$dir/home"
  fi
  # shellcheck disable=SC2016
  printf '#!/bin/sh\nexec %s %s env -C "$PWD" "$@"\n' "${enter[*]:+nsenter ${enter[*]}}" "$limits" >"$dir/login.new"
  chmod +x "$dir/login.new"
  mv "$dir/login.new" "$dir/login"
}
