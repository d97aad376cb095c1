// A device model that numbers its queues as today's hns driver does: the policy hns-context.
// It writes what it does as a trace, which `bankalloc compare` can play under other policies.
#pragma once

#include "bankalloc.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <ostream>
#include <system_error>

class Device
{
public:
	static constexpr int NONE = -1; // As a context, the kernel. As a CQN, no CQ.

	Device(std::ostream &trace, uint32_t num_qps = 1 << 20, uint32_t num_cqs = 1 << 20,
	       uint32_t reserved_qps = 8, uint32_t reserved_cqs = 0)
	    : trace(trace),
	      qpns(owned(bankalloc_create(num_qps, 8, reserved_qps, BANKALLOC_CYCLIC))),
	      cqns(owned(bankalloc_create(num_cqs, 4, reserved_cqs, BANKALLOC_LOWEST)))
	{
		trace << "op,name,ctx,send_cq\n";
	}

	// A context gets the CQ bank that has the fewest contexts.
	int open_context()
	{
		auto least = std::min_element(contexts.begin(), contexts.end());

		++*least;
		bank_of[opened] = least - contexts.begin();
		log("open_ctx", opened);
		return opened++;
	}

	// Destroy the context's queues first.
	void close_context(int ctx)
	{
		contexts[bank_of.at(ctx)]--;
		bank_of.erase(ctx);
		log("close_ctx", ctx);
	}

	// Returns a CQN in the context's bank, or a negative errno. The kernel has bank 0.
	int create_cq(int ctx)
	{
		uint32_t bank = ctx == NONE ? 0 : bank_of.at(ctx);

		return log("create_cq", bankalloc_alloc_among(cqns.get(), &bank, 1), ctx);
	}

	// Returns a QPN in one of the two banks beside the send CQ's, or a negative errno.
	int create_qp(int ctx, int send_cqn)
	{
		if (send_cqn == NONE)
			return log("create_qp", bankalloc_alloc(qpns.get()), ctx);
		uint32_t first = 2 * bankalloc_bank_of(cqns.get(), send_cqn),
			 pair[] = {first, first + 1};

		return log("create_qp", bankalloc_alloc_among(qpns.get(), pair, 2), ctx, send_cqn);
	}

	// These return 0, or a negative errno.
	int destroy_cq(int cqn) { return destroy("destroy_cq", cqns, cqn); }
	int destroy_qp(int qpn) { return destroy("destroy_qp", qpns, qpn); }

private:
	using Allocator = std::unique_ptr<bankalloc, void (*)(bankalloc *)>;

	std::ostream &trace;
	Allocator qpns, cqns;
	std::array<int, 4> contexts{};   // How many are open in each CQ bank.
	std::map<int, uint32_t> bank_of; // By context.
	int opened = 0;

	static Allocator owned(bankalloc *made)
	{
		if (!made)
			throw std::system_error(errno, std::generic_category(), "bankalloc_create");
		return {made, bankalloc_destroy};
	}

	int destroy(const char *op, Allocator &numbers, int number)
	{
		int error = bankalloc_free(numbers.get(), number);

		if (!error)
			log(op, number);
		return error;
	}

	// An object's name is its number. A create that failed has none, and is left out.
	int log(const char *op, int number, int ctx = NONE, int send_cqn = NONE)
	{
		auto cell = [](int name) { return name == NONE ? "" : std::to_string(name); };

		if (number >= 0)
			trace << op << ',' << number << ',' << cell(ctx) << ',' << cell(send_cqn)
			      << '\n';
		return number;
	}
};
