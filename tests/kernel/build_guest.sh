#!/bin/bash
# build_guest.sh ROOT: install Debian 13 in the folder ROOT, with its kernel, bpftrace and QEMU.
# It needs root and debootstrap. The guest's QEMU is used, so the host needs none.
set -euo pipefail
root=$(realpath -m "$1") here=$(dirname "$(realpath "$0")")
if [ -e "$root" ] && [ ! -e "$root/bankalloc-guest" ]; then
	echo "$root exists and is no guest: choose another folder" >&2
	exit 1
fi
rm -rf "$root"
mkdir -p "$root"
touch "$root/bankalloc-guest"
debootstrap --variant=minbase trixie "$root"

# Installing a package must start no service.
printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
chmod +x "$root/usr/sbin/policy-rc.d"
cp "$here/job.c" "$here/init.sh" "$root/tmp"

DEBIAN_FRONTEND=noninteractive chroot "$root" bash -euo pipefail <<'END'
apt-get install --yes --no-install-recommends qemu-system-x86 bpftrace iproute2 kmod \
	ibverbs-providers libibverbs-dev gcc libc6-dev busybox-static xz-utils </dev/null
cd /tmp
gcc -Wall -Wextra -Werror -O2 -o /usr/local/bin/job job.c -libverbs

# Unpack the kernel. To install it would build an initrd that the guest has no use for.
apt-get download "$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')"
dpkg --extract linux-image-*.deb /
kernel=$(ls /usr/lib/modules)
depmod "$kernel"
cp "/boot/vmlinuz-$kernel" /vmlinuz

# The initrd has only what mounts this folder as the root, with the modules numbered in order.
mkdir -p initrd/{bin,modules,new}
cp /usr/bin/busybox initrd/bin
install init.sh initrd/init
number=10
for module in $(modprobe -S "$kernel" --show-depends --all 9pnet_virtio 9p |
	awk '/^insmod/ && !seen[$2]++ {print $2}'); do
	number=$((number + 1))
	xz --decompress --stdout "$module" >"initrd/modules/$number.ko"
done
cd initrd
find . | busybox cpio -o -H newc >/tmp/initrd.cpio
mv /tmp/initrd.cpio / # Last, since make takes it to mean that the guest is whole.
END
