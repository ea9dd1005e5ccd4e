# shellcheck shell=bash disable=SC2154,SC2317
# Keeps a node's cache from standing between a task and the file server. The driver's side is common/file-cache.ts.
#
# Set before these: _sp_reads (paths that should be there), _sp_stale (paths that another host may have cleared),
# _sp_writes (the products) and _sp_note.

# Whether this host mounts a network file system. Sets _sp_has_fuse.
_sp_is_networked() {
  local mounts='' others='(nfs4?|lustre|gpfs|beegfs|ceph|cifs|smb3|panfs|wekafs|pvfs2|9p|afs)'
  if [[ ! $_sp_networked ]]; then
    read -r -d '' mounts </proc/self/mounts
    _sp_networked=no _sp_has_fuse=''
    [[ ${mounts//fuse.lxcfs} =~ \ (fuse(\.[^ ]+)?|virtiofs)\ r[ow] ]] && _sp_has_fuse=1
    [[ $_sp_has_fuse || $mounts =~ \ $others\ r[ow] ]] && _sp_networked=yes
  fi
  [[ $_sp_networked == yes ]]
}

# NFS asks its server when a folder is opened, and FUSE before it would make a link, which to a folder it never does.
_sp_refresh() {
  local folder=${1%/*}
  [[ $1 == /?* ]] || return 0
  [[ -d $folder/ ]] || _sp_refresh "$folder"
  true <"$folder/"
  [[ ! $_sp_has_fuse ]] || link / "$1"
  return 0
} 2>/dev/null

_sp_exists() { [[ -e $1 ]] || { _sp_is_networked && _sp_refresh "$1" && [[ -e $1 ]]; }; }

_sp_refresh_all() {
  local path
  ((${#_sp_reads[@]})) && _sp_is_networked || return 0
  for path in "${_sp_reads[@]}"; do _sp_exists "$path"; done
  for path in "${_sp_stale[@]}"; do _sp_refresh "$path"; done
}

# Only the host that wrote a file can flush it, and a full disk or quota may show only then. Fails if data was lost.
_sp_sync() {
  local line
  ((${#_sp_writes[@]})) && _sp_is_networked || return 0
  # Each of many ranks would otherwise go through the files of all.
  [[ $1 != whole ]] || { sync -f -- "${_sp_writes[@]}"; return 0; }
  while IFS= read -r line; do
    [[ $line =~ Input/output\ error|No\ space\ left|uota\ exceeded|Stale ]] || continue
    echo "unsynced $line" >>"$_sp_note"
    _sp_tell "spflow: $line"
    return 1
  done <<<"$(find -H "${_sp_writes[@]}" -type f -size +0 -print0 | LC_ALL=C xargs -0 -r -n 32 -P 8 sync -- 2>&1)"
  return 0
} 2>/dev/null
