#!/bin/sh
# Stands in for SELinux's tools, by the name that it is called with. It keeps notes, and enforces nothing.
set -eu
notes=/var/lib/lab-selinux
mkdir -p $notes

known() {
    [ "$1" = haproxy_connect_any ] || { echo "Boolean $1 is not defined" >&2; exit 255; }
}

case ${0##*/} in
selinuxenabled) ;;
getsebool)
    known "$1"
    echo "$1 --> $(cat "/run/lab-selinux-$1" 2>/dev/null || cat "$notes/$1" 2>/dev/null || echo off)"
    ;;
setsebool)
    # Without -P, a reboot forgets it.
    lasting=false
    if [ "$1" = -P ]; then lasting=true; shift; fi
    known "$1"
    case $2 in on | 1 | true) value=on ;; off | 0 | false) value=off ;; *) exit 255 ;; esac
    echo $value >"/run/lab-selinux-$1"
    if $lasting; then echo $value >"$notes/$1"; fi
    ;;
restorecon)
    # A label belongs to the inode, and comes from the path that the file has at this moment.
    depth="-maxdepth 0"
    for argument; do
        case $argument in
        -R) depth= ;;
        -*) ;;
        *) find "$argument" $depth -printf '%i %p\n' >>$notes/labelled ;;
        esac
    done
    ;;
esac
