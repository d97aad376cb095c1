// A table of QPNs or CQNs that can be saved and restored. It owns a bankalloc allocator.
#pragma once

#include "bankalloc.h"

#include <iostream>
#include <memory>
#include <set>
#include <system_error>
#include <vector>

#if BANKALLOC_VERSION_MAJOR == 0 && BANKALLOC_VERSION_MINOR < 5
#error "A checkpoint needs bankalloc 0.5 or later."
#endif

class Numbers
{
public:
	Numbers(uint32_t size, uint32_t banks, uint32_t reserved, int reuse)
	    : allocator(bankalloc_create(size, banks, reserved, reuse), bankalloc_destroy),
	      banks(banks)
	{
		check(allocator ? 0 : -errno);
	}

	// Returns a number from one of these banks, or from any if none is given, or a negative
	// errno.
	int alloc(const std::vector<uint32_t> &among = {})
	{
		bankalloc *a = allocator.get();
		int number = among.empty() ? bankalloc_alloc(a)
		                           : bankalloc_alloc_among(a, among.data(), among.size());

		if (number >= 0)
			taken.insert(number);
		return number;
	}

	int free(int number)
	{
		taken.erase(number);
		return bankalloc_free(allocator.get(), number);
	}

	// Keeps a number back until it is freed, as for a time-wait.
	int retire(int number) { return bankalloc_retire(allocator.get(), number); }

	uint32_t bank_of(int number) const { return bankalloc_bank_of(allocator.get(), number); }

	// Without the cursors, a restored model would at once reissue a QPN that was just freed.
	void save(std::ostream &out) const
	{
		for (uint32_t bank = 0; bank < banks; bank++)
			out << bankalloc_cursor(allocator.get(), bank) << ' ';
		out << taken.size();
		for (int number : taken)
			out << ' ' << number << ' ' << bankalloc_is_live(allocator.get(), number);
		out << '\n';
	}

	// Call this on a new table with the same size, banks and reserved numbers.
	void restore(std::istream &in)
	{
		for (uint32_t bank = 0; bank < banks; bank++)
			check(bankalloc_set_cursor(allocator.get(), bank, read(in)));
		for (auto count = read(in); count; count--) {
			int number = check(bankalloc_claim(allocator.get(), read(in)));
			bool is_live = read(in);

			taken.insert(number);
			if (!is_live)
				check(retire(number));
		}
	}

	static uint64_t read(std::istream &in)
	{
		uint64_t value;

		if (!(in >> value))
			throw std::runtime_error("the checkpoint is cut short or damaged");
		return value;
	}

private:
	std::unique_ptr<bankalloc, void (*)(bankalloc *)> allocator;
	uint32_t banks;
	std::set<int> taken; // The live and the retired numbers.

	static int check(int result)
	{
		if (result < 0)
			throw std::system_error(-result, std::generic_category(), "bankalloc");
		return result;
	}
};
