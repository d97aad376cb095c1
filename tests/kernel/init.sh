#!/bin/busybox sh
# The guest's first process. It mounts the host's two folders, and hands over to /mnt/scenarios.sh.
for module in /modules/*; do
	/bin/busybox insmod "$module"
done
/bin/busybox mount -t 9p -o trans=virtio,msize=512000,cache=loose,ro root /new
/bin/busybox mount -t 9p -o trans=virtio,msize=512000 share /new/mnt
for each in proc:proc sysfs:sys devtmpfs:dev tmpfs:tmp tmpfs:run tracefs:sys/kernel/tracing; do
	/bin/busybox mount -t "${each%:*}" none "/new/${each#*:}"
done
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
exec /bin/busybox switch_root /new /bin/bash -c 'bash /mnt/scenarios.sh; busybox poweroff -f'
