// bankalloc.c with each of its options, and in its selector's worst cases. test_c.py loads this.
#include "bankalloc.h"
#include "churn.hpp"

namespace
{

constexpr uint32_t SIZE = 1 << 20, LIVE = 100000, MANY_BANKS = 4096;

struct Plain {
	bankalloc *a;

	explicit Plain(bankalloc *a) : a(a) {}
	~Plain() { bankalloc_destroy(a); }
	int alloc() { return bankalloc_alloc(a); }
	int free(uint32_t id) { return bankalloc_free(a, id); }
};

struct AmongTwoBanks : Plain {
	using Plain::Plain;
	uint32_t banks[2] = {2, 3};

	int alloc() { return bankalloc_alloc_among(a, banks, 2); }
};

// It retires each ID, and frees the one that it retired 1,024 calls before.
struct Retiring : Plain {
	using Plain::Plain;
	uint32_t waiting[1024] = {}, calls = 0;

	int free(uint32_t id)
	{
		uint32_t &place = waiting[calls % 1024];
		int result = bankalloc_retire(a, id);

		if (calls++ >= 1024)
			result += bankalloc_free(a, place);
		place = id;
		return result;
	}
};

// Every bank but the last has a load of over 256. Between them they are in each place of the ring,
// so the selector must scan in every alloc.
bankalloc *far_ahead(int reuse)
{
	bankalloc *a = bankalloc_create(1 << 24, MANY_BANKS, 0, reuse);

	for (uint32_t bank = 0; bank < MANY_BANKS - 1; bank++)
		for (uint32_t load = 0; load < 300 + bank % 32; load++)
			bankalloc_alloc_among(a, &bank, 1);
	return a;
}

// Every bank but the last is full of retired IDs, but for a few live ones.
bankalloc *retired(int reuse)
{
	bankalloc *a = bankalloc_create(SIZE, MANY_BANKS, 0, reuse);

	for (uint32_t id = 0; id < SIZE; id++)
		if (id % MANY_BANKS != MANY_BANKS - 1 && bankalloc_claim(a, id) >= 0)
			if (id / MANY_BANKS >= id % 32)
				bankalloc_retire(a, id);
	return a;
}

// It keeps one ID of its own live, which it frees and allocates over and over.
class OneId : public Churn
{
	Plain allocator;
	uint32_t id, pairs = 0;

public:
	explicit OneId(bankalloc *a) : allocator(a), id(allocator.alloc()) {}
	void choose(uint32_t count) override { pairs = count; }

	uint64_t run() override
	{
		uint64_t hash = 0;

		for (uint32_t done = 0; done < pairs; done++) {
			hash += allocator.free(id);
			hash = 3 * hash + (id = allocator.alloc());
		}
		return hash;
	}
};

} // namespace

// `which` is the place of a name in test_c.py's OPTIONS, and then in its WORST_CASES.
extern "C" Churn *churn_in_case(int which, int reuse)
{
	const uint32_t masks[] = {9, 18, 36};

	switch (which) {
	case 0:
		return new ChurnOn<Plain>(1 << 21, 0, bankalloc_create(1 << 24, 8, 8, reuse));
	case 1:
		return new ChurnOn<Plain>(LIVE, 0, bankalloc_create(SIZE, 1024, 8, reuse));
	case 2:
		return new ChurnOn<Plain>(LIVE, 0,
		                          bankalloc_create_masked(SIZE, masks, 3, 8, reuse));
	case 3:
		return new ChurnOn<Retiring>(LIVE, 0, bankalloc_create(SIZE, 8, 8, reuse));
	case 4:
		return new ChurnOn<AmongTwoBanks>(LIVE, 0, bankalloc_create(SIZE, 8, 8, reuse));
	case 5:
		return new OneId(bankalloc_create(SIZE, 8, 8, reuse));
	case 6:
		return new OneId(far_ahead(reuse));
	case 7:
		return new ChurnOn<Plain, 1>(SIZE, 0, bankalloc_create(SIZE, MANY_BANKS, 0, reuse));
	default:
		return new OneId(retired(reuse));
	}
}
