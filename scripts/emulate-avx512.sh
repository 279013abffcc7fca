#!/usr/bin/env bash
# Runs a Linux x86-64 program on an emulated Skylake-X, so that AVX-512 code can be tested on any CPU.
#
#   scripts/emulate-avx512.sh BINARY [ARGUMENT]...
#
# Bochs boots a Linux that holds only busybox, the program and its libraries, and has no network.
# The program's output and exit status become this script's. Expect a hundredth of native speed,
# so build it with optimisation.
#
#   FUSELIFT_*  passed on to the program
#   FILES       more files and folders that it needs, separated by spaces; they keep their paths
#   KERNEL      the Linux image; by default the newest in /boot
#   TIMEOUT     in seconds; by default 600
#
# Bochs 2.7 has faults of its own: some f64 FMAs round wrongly, and so do ties in `vcvtps2ph`. If a
# test of f64 or f16 fails, run it here for x86/avx2 too, which a real CPU can check.
#
# On Debian: apt-get install bochs bochs-term bochsbios vgabios busybox-static cpio isolinux \
#   syslinux-common xorriso linux-image-cloud-amd64
set -euo pipefail

fail() {
    echo "emulate-avx512: $*" >&2
    exit 1
}

[[ $# -ge 1 && -x $1 ]] || fail "usage: $0 BINARY [ARGUMENT]..."
for tool in bochs busybox cpio xorriso; do
    command -v "$tool" >/dev/null || fail "$tool is missing; the top of this script lists the packages"
done
kernel=${KERNEL:-$(find /boot -name 'vmlinuz-*' | sort -V | tail -n 1)}
[[ -r $kernel ]] || fail "no Linux image can be read; set KERNEL"
binary=$(realpath "$1")
shift

work=$(mktemp -d)
# Bochs ignores SIGTERM. It is in the process group of its `timeout`.
trap 'for job in $(jobs -p); do kill -KILL -- "-$job" 2>/dev/null || true; done; rm -rf "$work"' EXIT
root=$work/root
mkdir -p "$root"/{bin,dev,proc,sys,tmp} "$root$PWD" "$work/disc"

# Copies a file or folder to the same path, and a program's libraries too.
carry() {
    cp -RL --parents "$1" "$root"
    if [[ -f $1 && -x $1 ]]; then
        strip "$root$1" 2>/dev/null || true
        { ldd "$1" 2>/dev/null || true; } | { grep -o '/[^ ]*' || true; } | xargs -r cp -L --parents -t "$root"
    fi
}
cp "$(command -v busybox)" "$root/bin/busybox"
for path in "$binary" ${FILES:-}; do
    carry "$(realpath -s "$path")"
done

mapfile -t settings < <(env | grep '^FUSELIFT_' || true)
command=(env "${settings[@]}" "$binary" "$@")
cat >"$root/init" <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
cd ${PWD@Q}
stty -F /dev/ttyS1 115200 raw
{
    grep -q avx512f /proc/cpuinfo && ${command[*]@Q}
    echo "exit status \$?"
} </dev/null 2>&1 | cat >/dev/ttyS1
poweroff -f
END
chmod +x "$root/init"

(cd "$root" && find . | cpio --quiet -o -H newc) >"$work/disc/initrd"
cp "$kernel" "$work/disc/linux"
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 "$work/disc"
# Bochs misreports the size of the compacted XSAVE area, on which Linux would turn AVX off.
cat >"$work/disc/isolinux.cfg" <<END
default linux initrd=initrd console=ttyS0,115200 quiet clearcpuid=xsaves,xsavec mitigations=off nokaslr cryptomgr.notests
END
xorriso -as mkisofs -quiet -o "$work/disc.iso" -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table \
    "$work/disc" 2>/dev/null

cat >"$work/bochsrc" <<END
cpu: model=corei7_skylake_x, ips=200000000
megs: 1024
clock: sync=none
display_library: term
sound: driver=dummy
speaker: enabled=0
ata0-master: type=cdrom, path=$work/disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=$work/console
com2: enabled=1, mode=file, dev=$work/output
log: $work/log
panic: action=fatal
END
touch "$work/console" "$work/output"
# Debian's Bochs starts in its debugger.
printf 'continue\nquit\n' >"$work/commands"
TERM=vt100 timeout -s KILL "${TIMEOUT:-600}" bochs -q -f "$work/bochsrc" -rc "$work/commands" </dev/null >"$work/screen" 2>&1 &
tail -n +1 -f --pid=$! "$work/output"

status=$(sed -n '$s/.*exit status \([0-9]*\)$/\1/p' "$work/output")
if [[ -z $status ]]; then
    tail -n 15 "$work/log" "$work/console" >&2
    fail "the program did not finish"
fi
exit "$status"
