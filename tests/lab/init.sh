#!/bin/sh
# The first process of a lab host: it makes the container fit for a kubelet, then becomes systemd.

# The cgroup namespace confines these v1 mounts to the host's own subtree. Under v2 there are none.
for hierarchy in $(awk '$3 == "cgroup" && $4 ~ /^ro/ { print $2 }' /proc/mounts); do
    mount -o remount,bind,rw "$hierarchy"
done

# The kubelet insists on these machine-wide settings. It gets files that hold them, and the machine is left alone.
mkdir -p /run/lab-sysctl
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    key=${setting%=*}
    echo "${setting#*=}" >"/run/lab-sysctl/${key##*/}"
    mount --bind "/run/lab-sysctl/${key##*/}" "/proc/sys/$key"
done

ln -s /dev/console /dev/kmsg
exec /lib/systemd/systemd
