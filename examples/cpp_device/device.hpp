// A device model that numbers its queues as today's hns driver does: the strategy hns-context.
// It writes what it does as a trace, which `bankalloc compare` scores beside other strategies.
#pragma once

#include "numbers.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <ostream>
#include <string>

class Device
{
public:
	static constexpr int NONE = -1; // As a context, the kernel. As a CQN, no CQ.

	Device(std::ostream &trace, uint32_t num_qps = 1 << 20, uint32_t num_cqs = 1 << 20,
	       uint32_t reserved_qps = 8, uint32_t reserved_cqs = 0)
	    : trace(trace), qpns(num_qps, 8, reserved_qps, BANKALLOC_CYCLIC),
	      cqns(num_cqs, 4, reserved_cqs, BANKALLOC_LOWEST)
	{
		trace << "op,name,ctx,send_cq,recv_cq,time,qpn\n";
	}

	// Sets the time of the calls that follow, in nanoseconds.
	void advance(uint64_t time) { now = time; }

	// A context gets the CQ bank that has the fewest contexts.
	int open_context()
	{
		auto least = std::min_element(contexts.begin(), contexts.end());

		++*least;
		bank_of[opened] = least - contexts.begin();
		log("open_ctx", name(opened));
		return opened++;
	}

	// Destroy the context's queues first.
	void close_context(int ctx)
	{
		contexts[bank_of.at(ctx)]--;
		bank_of.erase(ctx);
		log("close_ctx", name(ctx));
	}

	// Returns a CQN in the context's bank, or a negative errno. The kernel has bank 0.
	int create_cq(int ctx)
	{
		uint32_t bank = ctx == NONE ? 0 : bank_of.at(ctx);

		return created("cq", cqns.alloc({bank}), ctx);
	}

	// Returns a QPN in one of the two banks beside the send CQ's, or a negative errno.
	int create_qp(int ctx, int send_cqn, int recv_cqn)
	{
		if (send_cqn == NONE)
			return created("qp", qpns.alloc(), ctx, send_cqn, recv_cqn);
		uint32_t first = 2 * cqns.bank_of(send_cqn);

		return created("qp", qpns.alloc({first, first + 1}), ctx, send_cqn, recv_cqn);
	}

	// These return 0, or a negative errno.
	int destroy_cq(int cqn) { return destroy("destroy_cq", cqns, cqn); }
	int destroy_qp(int qpn) { return destroy("destroy_qp", qpns, qpn); }

	void save(std::ostream &out) const
	{
		qpns.save(out);
		cqns.save(out);
		out << now << ' ' << opened << ' ' << bank_of.size() << '\n';
		for (auto [ctx, bank] : bank_of)
			out << ctx << ' ' << bank << '\n';
	}

	// Call this on a new device of the same sizes.
	void restore(std::istream &in)
	{
		qpns.restore(in);
		cqns.restore(in);
		now = Numbers::read(in);
		opened = Numbers::read(in);
		for (auto count = Numbers::read(in); count; count--) {
			int ctx = Numbers::read(in);

			bank_of[ctx] = Numbers::read(in);
			contexts.at(bank_of[ctx])++;
		}
	}

private:
	std::ostream &trace;
	Numbers qpns, cqns;
	std::array<int, 4> contexts{};   // How many are open in each CQ bank.
	std::map<int, uint32_t> bank_of; // By context.
	int opened = 0;
	uint64_t now = 0;

	int destroy(const char *op, Numbers &numbers, int number)
	{
		int error = numbers.free(number);

		if (!error)
			log(op, name(number));
		return error;
	}

	static std::string name(int number) { return number == NONE ? "" : std::to_string(number); }

	// An object's name is its number. A create that was refused is destroyed at once, as in a
	// Device's record. Its qpn is the negative errno.
	int created(const std::string &kind, int number, int ctx, int send = NONE, int recv = NONE)
	{
		std::string own = number < 0 ? "refused" : name(number);

		log("create_" + kind, own, ctx, send, recv,
		    kind == "qp" ? std::to_string(number) : "");
		if (number < 0)
			log("destroy_" + kind, own);
		return number;
	}

	// A trace's times are seconds. Writing 25e-9 keeps every digit, as a double would not.
	void log(const std::string &op, const std::string &own, int ctx = NONE, int send = NONE,
	         int recv = NONE, const std::string &qpn = "")
	{
		trace << op << ',' << own << ',' << name(ctx) << ',' << name(send) << ','
		      << name(recv) << ',' << now << "e-9," << qpn << '\n';
	}
};
