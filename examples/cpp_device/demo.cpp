// A storage target in the kernel beside three user processes, on a device of 256 QPNs. It prints
// its trace:
//
//   cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build
//   build/demo | bankalloc compare - --num-qps 256 --strategy actual --strategy hns-context
//
// Another strategy would grant the creates that were refused, so for that add `grep -v refused`.
#include "device.hpp"

#include <iostream>

int main()
{
	Device device(std::cout, 256);
	uint64_t now = 0;

	for (int queue = 0; queue < 64; queue++) { // The kernel's two banks run out at 62.
		int cqn = device.create_cq(Device::NONE);

		device.advance(now += 1'000'000);
		device.create_qp(Device::NONE, cqn, cqn);
	}
	device.open_context(); // An idle process, which is given the kernel's bank.
	for (int process = 0; process < 3; process++) {
		int ctx = device.open_context();
		int send = device.create_cq(ctx), recv = device.create_cq(ctx);

		for (int peer = 0; peer < 16; peer++) {
			int first_try = device.create_qp(ctx, send, recv);

			device.advance(now += 50'000'000); // It times out.
			device.destroy_qp(first_try);
			device.create_qp(ctx, send, recv);
		}
	}
}
