#!/bin/bash
# Builds a small BIOS-bootable Debian guest with cloud-init, tuned to boot
# quickly under emulation.
#
#   build-image.sh OUTPUT VERSION
#
# Run it as root on amd64; root of a user namespace will do. It uses no loop
# device: each filesystem is written straight into the file.
set -euo pipefail

export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C.UTF-8 SYSTEMD_LOG_LEVEL=err
umask 022

out=$(realpath -m "${1:?usage: build-image.sh OUTPUT VERSION}")
case ${2-} in
  13) suite=trixie extra=qemu-guest-agent renderer=networkd ;;
  12) suite=bookworm extra=netplan.io renderer=netplan ;; # like Debian's own cloud image
  *) echo "the VERSION of Debian is 12 or 13" >&2; exit 2 ;;
esac
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work" # apt downloads as another user
root=$work/root

# The kernel and boot loader are downloaded, not installed: that avoids
# initramfs-tools and several thousand modules. For that the host's name
# servers are put back, which systemd-resolved has displaced.
mmdebstrap --mode=root --variant=apt --aptopt='Acquire::Languages "none"' \
  --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --dpkgopt='path-exclude=/usr/share/doc/*' \
  --dpkgopt='path-include=/usr/share/doc/*/copyright' \
  --dpkgopt=force-unsafe-io \
  --include=systemd-sysv,udev,dbus,kmod,cloud-init,cloud-guest-utils,systemd-resolved,openssh-server,sudo,e2fsprogs,fdisk,iproute2,busybox-static,$extra \
  --customize-hook='cp --remove-destination /etc/resolv.conf "$1/etc/"' \
  --customize-hook='chroot "$1" sh -c "cd /var/tmp && apt-get download \$(apt-cache depends linux-image-amd64 | sed -n \"s/.*Depends: //p\") syslinux syslinux-common"' \
  "$suite" "$root"
echo "I: making the kernel and initramfs..."
stage=$root/var/tmp/stage
mkdir "$stage"
for deb in "$root"/var/tmp/*.deb; do dpkg-deb -x "$deb" "$stage"; rm "$deb"; done

# Kernel modules: only these and their dependencies, stored uncompressed.
early="virtio_pci virtio_blk virtio_scsi ata_piix ahci sd_mod sr_mod crc32c_generic ext4 virtio_console virtio_net button evdev"
late="isofs vfat nls_cp437 nls_ascii nls_utf8 autofs4"
mv "$(find "$stage" -maxdepth 3 -path '*/lib/modules')" "$root/usr/lib/"
kver=$(ls "$root/usr/lib/modules")
needs() { chroot "$root" modprobe -S "$kver" -a --show-depends "$@" | awk '$1 == "insmod" && !seen[$2]++ { print $2 }'; }
chroot "$root" depmod "$kver"
needs $early $late | sed 's|.*/kernel/||' > "$work/keep"
moddir=$root/usr/lib/modules/$kver
mv "$moddir/kernel" "$work/all-modules"
while read -r m; do
  install -D -m644 "$work/all-modules/$m" "$moddir/kernel/$m"
  case $m in *.xz) xz -d "$moddir/kernel/$m" ;; esac
done < "$work/keep"
# Signatures cost time to check and nothing enforces them here.
find "$moddir" -name '*.ko' -exec perl -0777 -i -pe 's/~Module signature appended~\n\z//' {} +
chroot "$root" depmod "$kver"

# Initramfs: busybox, the drivers, and nothing else.
ird=$stage/initrd
mkdir -p "$ird"/{bin,dev,proc,sys,new,mod}
cp "$root/usr/bin/busybox" "$ird/bin/busybox"
n=10
for m in $(needs $early); do cp "$root$m" "$ird/mod/$((n++))-${m##*/}"; done
cat > "$ird/init" <<'EOF'
#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
for m in /mod/*; do insmod "$m" 2>/dev/null; done
until dev=$(findfs LABEL=guestroot 2>/dev/null); do sleep 0.1; done
mount -t ext4 -o noatime "$dev" /new
umount /proc /sys
mount -o move /dev /new/dev
exec switch_root /new /sbin/init
EOF
chmod +x "$ird/init"
chroot "$root" sh -c 'cd /var/tmp/stage/initrd && find . | busybox cpio -o -H newc' > "$work/initrd" 2>/dev/null

echo "I: tuning the system..."
echo template > "$root/etc/hostname"
printf '127.0.0.1 localhost\n::1 localhost\n' > "$root/etc/hosts"
ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
printf 'LLMNR=no\nMulticastDNS=no\nFallbackDNS=\n' >> "$root/etc/systemd/resolved.conf"
# Most guests have no route to their name servers; a lookup would take half a minute.
echo 'DefaultEnvironment="RES_OPTIONS=timeout:3 attempts:1"' >> "$root/etc/systemd/system.conf"
: > "$root/etc/fstab"
rm -f "$root"/etc/ssh/ssh_host_* "$root/var/lib/dbus/machine-id" "$root"/etc/apt/apt.conf.d/99mmdebstrap
cat > "$root/etc/cloud/cloud.cfg.d/90_test_guest.cfg" <<EOF
datasource_list: [NoCloud, ConfigDrive, None]
ssh_genkeytypes: [ed25519]
locale: "false"
system_info:
  network:
    renderers: [$renderer]
    activators: [$renderer]
EOF
chroot "$root" systemctl -q enable systemd-networkd.service systemd-resolved.service
chroot "$root" systemctl -q set-default multi-user.target
chroot "$root" systemctl -q mask \
  systemd-networkd-wait-online.service systemd-network-generator.service \
  apt-daily.timer apt-daily-upgrade.timer dpkg-db-backup.timer fstrim.timer \
  e2scrub_all.timer e2scrub_reap.service systemd-tmpfiles-clean.timer \
  ldconfig.service systemd-journal-catalog-update.service systemd-hwdb-update.service \
  systemd-sysusers.service systemd-firstboot.service systemd-update-done.service \
  systemd-pstore.service systemd-binfmt.service systemd-random-seed.service \
  systemd-journal-flush.service systemd-modules-load.service systemd-remount-fs.service \
  proc-sys-fs-binfmt_misc.automount dev-hugepages.mount dev-mqueue.mount \
  sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount \
  sys-fs-fuse-connections.mount modprobe@.service getty@.service getty-static.service \
  sshd-keygen.service systemd-sysctl.service kmod-static-nodes.service tmp.mount run-lock.mount \
  systemd-tmpfiles-setup-dev.service systemd-tmpfiles-setup-dev-early.service \
  systemd-udev-load-credentials.service systemd-networkd-persistent-storage.service \
  systemd-machine-id-commit.service
chroot "$root" systemctl -q disable ssh.service
chroot "$root" systemctl -q enable ssh.socket
# Compiling each service's sandbox takes seconds under emulation.
sed -i -E '/^(SystemCall|Restrict|Protect|Private|LockPersonality|MemoryDeny|IPAddressDeny|DeviceAllow|ReadWritePaths)/d' \
  "$root"/usr/lib/systemd/system/systemd-{journald,udevd,networkd,resolved,logind,hostnamed}.service
# cloud-init parses its settings a dozen times in a boot.
sed -i -E '/^ *(#|$)/d' "$root"/etc/cloud/cloud.cfg "$root"/etc/cloud/cloud.cfg.d/*.cfg
echo 'import gc; gc.set_threshold(200000)' > "$root/usr/lib/python3/dist-packages/fewer-collections.pth"
echo 'Acquire::Retries "0";' > "$root/etc/apt/apt.conf.d/90no-retries"
# An empty machine-id still gets a fresh value, without the first-boot presets.
: > "$root/etc/machine-id"
mkdir -p "$root/etc/systemd/system-generators"
for g in "$root"/usr/lib/systemd/system-generators/*; do
  case ${g##*/} in
    cloud-init-generator | netplan | systemd-getty-generator | systemd-fstab-generator) ;;
    *) ln -s /dev/null "$root/etc/systemd/system-generators/${g##*/}" ;;
  esac
done
find "$root/usr/lib/udev/rules.d" -type f -regextype egrep \
  ! -regex '.*-(udev-default|block|persistent-storage|input-id|qemu-guest-agent|power-switch|drivers|net-setup-link|systemd).rules' -delete
find "$root/usr/lib/tmpfiles.d" -type f -regextype egrep ! -regex '.*/(dbus|debian|sudo|systemd-network|tmp|var).conf' -delete
# Coldplug only what the guest needs; most device events are wasted work.
mkdir -p "$root/etc/systemd/system/systemd-udev-trigger.service.d"
cat > "$root/etc/systemd/system/systemd-udev-trigger.service.d/fewer.conf" <<'EOF'
[Service]
ExecStart=
ExecStart=-sh -c 'for d in /sys/class/block/* /sys/class/net/* /sys/class/virtio-ports/* /sys/class/input/event* /sys/class/tty/ttyS0; do echo add > $$d/uevent; done'
EOF

echo "I: writing the disk..."
# 1 MiB gap, a 32 MiB FAT boot partition, then root (last, so it can grow).
boot_mib=32 root_mib=735
truncate -s $((1 + boot_mib + root_mib))M "$stage/disk"
chroot "$root" sfdisk -q --no-reread --no-tell-kernel /var/tmp/stage/disk <<EOF
label: dos
start=2048, size=$((boot_mib * 2048)), type=e, bootable
type=83
EOF
truncate -s ${boot_mib}M "$stage/boot.fat"
mkfs.vfat -F 16 -h 2048 -n GUESTBOOT "$stage/boot.fat" >/dev/null
cat > "$work/syslinux.cfg" <<'EOF'
DEFAULT linux
PROMPT 0
LABEL linux
  LINUX /vmlinuz
  INITRD /initrd
  APPEND console=ttyS0,115200 quiet net.ifnames=0 mitigations=off cryptomgr.notests audit=0 apparmor=0 init_on_alloc=0 no_timer_check tsc=reliable nowatchdog norandmaps selinux=0 lsm=capability noreplace-smp rodata=off
EOF
cp "$stage/boot/vmlinuz-$kver" "$work/vmlinuz"
mcopy -i "$stage/boot.fat" "$work/vmlinuz" "$work/initrd" "$work/syslinux.cfg" ::
"$stage/usr/bin/syslinux" --install "$stage/boot.fat"
dd if="$stage/usr/lib/syslinux/mbr/mbr.bin" of="$stage/disk" bs=440 count=1 conv=notrunc status=none
dd if="$stage/boot.fat" of="$stage/disk" bs=1M seek=1 conv=notrunc,sparse status=none
mv "$stage/disk" "$work/disk"
rm -rf "$stage" "$root"/var/cache/apt/*.bin "$root"/var/lib/apt/lists/*_*
mke2fs -q -F -t ext4 -b 4096 -L guestroot -d "$root" \
  -E offset=$(((1 + boot_mib) << 20)),lazy_itable_init=0,nodiscard "$work/disk" ${root_mib}M
qemu-img convert -f raw -O qcow2 "$work/disk" "$out.part"
mv "$out.part" "$out"
