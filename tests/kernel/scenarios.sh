# Runs in the guest. It leaves each recording in /mnt, beside what the kernel listed at its end.
set -eux
cd /tmp

wait_for() {
	until "$@"; do sleep 0.1; done 2>/dev/null
}

add_device() { # Soft-RoCE on a dummy interface, which leads nowhere.
	ip link add "dummy_$1" type dummy
	ip link set "dummy_$1" up
	rdma link add "$1" type rxe netdev "dummy_$1"
}

start_job() {
	job "$@" >"$1.out" &
	wait_for grep -q ready "$1.out"
}

count() { # Of the lines that have the word $1, in the file $2.
	grep -c " $1 " "$2" || true
}

has_over() {
	[ "$(count "$2" "$3")" -gt "$1" ]
}

wait_for_more() { # Until the recording $3 has $1 more lines with the word $2.
	wait_for has_over $(($(count "$2" "$3") + $1)) "$2" "$3"
}

is_stopped() {
	grep -q '^State:.T' "/proc/$1/status"
}

modprobe --all dummy ib_uverbs rdma_rxe
add_device rxe0
start_job db rxe0 4 40
start_job old rxe0 3 10
old=$!
start_job churn rxe0 2 30 churn
churn=$!

# Under churn, while an old job exits and a new one starts. Ctrl-C ends it.
chrt -f 10 bpftrace --unsafe /mnt/record.bt >churn.events 2>&1 &
recorder=$!
wait_for has_over 0 count_qp churn.events
kill $old
wait $old || true
start_job new rxe0 1 7
wait_for_more 100 destroy_qp churn.events
kill -STOP $churn
wait_for is_stopped $churn
rdma -dd resource show qp >churn.txt
rdma resource show >/dev/null # Someone else's count.
wait_for has_over 1 count_qp churn.events
wait_for_more 1 tick churn.events
kill -INT $recorder
wait $recorder

# In a PID namespace, as in a container, with the jobs outside it.
kill -CONT $churn
unshare --pid --fork --mount-proc chrt -f 10 bpftrace --unsafe /mnt/record.bt >namespace.events 2>&1 &
outside=$!
wait_for has_over 0 count_qp namespace.events
wait_for_more 300 destroy_qp namespace.events
kill -STOP $churn
wait_for is_stopped $churn
rdma -dd resource show qp >namespace.txt
wait_for_more 1 tick namespace.events
kill -INT $(cat "/proc/$outside/task/$outside/children")
wait $outside

# Two idle devices, for a duration.
add_device rxe1
start_job cache rxe1 2 9
chrt -f 10 bpftrace --unsafe /mnt/record.bt 2 >idle.events 2>&1
rdma -dd resource show qp >idle.txt

# Without rdma.
mkdir bin
ln -s /usr/bin/{bpftrace,chrt,sh} bin
PATH=$PWD/bin chrt -f 10 bpftrace --unsafe /mnt/record.bt 1 >no-rdma.events 2>&1

cp ./*.events ./*.txt /mnt
