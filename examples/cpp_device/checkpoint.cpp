// Saves a device, restores it in a new one, and prints the QPNs with which each goes on.
#include "device.hpp"

#include <iostream>
#include <sstream>

static void go_on(const char *label, Device &device, int ctx, int cqn)
{
	int other = device.open_context(), other_cqn = device.create_cq(other);

	std::cout << label;
	for (int qp = 0; qp < 3; qp++) {
		std::cout << ' ' << device.create_qp(ctx, cqn, cqn);
		std::cout << ' ' << device.create_qp(other, other_cqn, other_cqn);
	}
	std::cout << '\n';
}

int main()
{
	std::ostream no_trace(nullptr);
	std::stringstream checkpoint;
	Device original(no_trace), restored(no_trace);
	int ctx = original.open_context(), cqn = original.create_cq(ctx);

	original.create_qp(ctx, cqn, cqn);
	for (int qp = 0; qp < 5; qp++)
		original.destroy_qp(original.create_qp(ctx, cqn, cqn));
	original.save(checkpoint);
	restored.restore(checkpoint);

	std::cout << "bankalloc " BANKALLOC_VERSION "\n";
	go_on("original:", original, ctx, cqn);
	go_on("restored:", restored, ctx, cqn);

	// A retired number stays kept back, and is still no load.
	Numbers before(8, 2, 0, BANKALLOC_LOWEST), after(8, 2, 0, BANKALLOC_LOWEST);

	for (int number = 0; number < 3; number++)
		before.alloc();
	before.retire(0);
	before.save(checkpoint);
	after.restore(checkpoint);
	std::cout << "beside a retired number: " << after.alloc();
	std::cout << ' ' << after.alloc() << '\n';
}
