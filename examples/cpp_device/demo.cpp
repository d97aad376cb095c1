// A storage target in the kernel beside three user processes. It prints its trace:
//
//   cmake -S . -B build && cmake --build build
//   build/demo | bankalloc compare -
#include "device.hpp"

#include <iostream>

int main()
{
	Device device(std::cout);

	for (int queue = 0; queue < 32; queue++)
		device.create_qp(Device::NONE, device.create_cq(Device::NONE));
	for (int process = 0; process < 3; process++) {
		int ctx = device.open_context(), cqn = device.create_cq(ctx);

		for (int peer = 0; peer < 16; peer++) {
			device.destroy_qp(device.create_qp(ctx, cqn)); // The first try times out.
			device.create_qp(ctx, cqn);
		}
	}
}
