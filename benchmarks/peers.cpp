// What a C or C++ model would write instead of bankalloc, and a timed loop for all of them.
//
// Each peer scans for the least-loaded bank, checks for a double free, and gives the same IDs as
// bankalloc. Its calls are kept out of line, as those of bankalloc.c are. test_c.py loads this.
#include "bankalloc.h"

#include <algorithm>
#include <random>
#include <set>
#include <vector>

namespace
{

constexpr uint32_t BANKS = 8, BATCH = 256, NONE = UINT32_MAX;

// A bank's free slots, as a bitmap with 1 for free. Each further level has a bit for each word of
// the one below that is not 0. The top level is searched word by word.
template <int LEVELS> class Bitmap
{
	std::vector<uint64_t> words;
	Bitmap<LEVELS - 1> above;

public:
	explicit Bitmap(uint32_t slots) : words(slots / 64 + 2), above(slots / 64 + 2) {}

	bool put(uint32_t slot)
	{
		uint64_t &word = words[slot / 64], bit = uint64_t{1} << (slot % 64);

		if (word & bit)
			return false;
		word |= bit;
		if constexpr (LEVELS > 1)
			above.put(slot / 64);
		return true;
	}

	void take(uint32_t slot)
	{
		words[slot / 64] &= ~(uint64_t{1} << (slot % 64));
		if constexpr (LEVELS > 1)
			if (!words[slot / 64])
				above.take(slot / 64);
	}

	uint32_t next(uint32_t slot) const
	{
		uint32_t index = slot / 64;

		if (uint64_t bits = words[index] >> (slot % 64))
			return slot + __builtin_ctzll(bits);
		if constexpr (LEVELS > 1)
			index = above.next(index + 1);
		else
			while (++index < words.size() && !words[index])
				;
		return index < words.size() ? 64 * index + __builtin_ctzll(words[index]) : NONE;
	}
};

template <> class Bitmap<0>
{
public:
	explicit Bitmap(uint32_t) {}
};

class Tree
{
	std::set<uint32_t> slots;

public:
	explicit Tree(uint32_t) {}
	bool put(uint32_t slot) { return slots.insert(slot).second; }
	void take(uint32_t slot) { slots.erase(slot); }

	uint32_t next(uint32_t slot) const
	{
		auto found = slots.lower_bound(slot);

		return found == slots.end() ? NONE : *found;
	}
};

template <class Slots> class Peer
{
	uint32_t size, loads[BANKS] = {}, cursors[BANKS] = {};
	bool cyclic;
	std::vector<Slots> banks;

public:
	Peer(uint32_t size, bool cyclic)
	    : size(size), cyclic(cyclic), banks(BANKS, Slots(size / BANKS))
	{
		for (uint32_t id = 0; id < size; id++)
			banks[id % BANKS].put(id / BANKS);
	}

	[[gnu::noinline]] int alloc()
	{
		uint32_t least = NONE;

		// This has no branch to mispredict, unlike std::min_element.
#pragma GCC unroll 8
		for (uint32_t bank = 0; bank < BANKS; bank++)
			least = std::min(least, loads[bank] * BANKS + bank);
		uint32_t bank = least % BANKS, slot = banks[bank].next(cursors[bank]);

		if (slot == NONE && (slot = banks[bank].next(0)) == NONE)
			return -ENOSPC;
		banks[bank].take(slot);
		cursors[bank] = slot + 1;
		loads[bank]++;
		return slot * BANKS + bank;
	}

	[[gnu::noinline]] int free(uint32_t id)
	{
		uint32_t bank = id % BANKS, slot = id / BANKS;

		if (id >= size || !banks[bank].put(slot))
			return -ENOENT;
		if (!cyclic)
			cursors[bank] = std::min(cursors[bank], slot);
		loads[bank]--;
		return 0;
	}
};

class Ours
{
	bankalloc *a;

public:
	Ours(uint32_t size, bool cyclic) : a(bankalloc_create(size, BANKS, 0, cyclic)) {}
	~Ours() { bankalloc_destroy(a); }
	int alloc() { return bankalloc_alloc(a); }
	int free(uint32_t id) { return bankalloc_free(a, id); }
};

struct Churn {
	virtual ~Churn() = default;
	virtual void choose(uint32_t batches) = 0;
	virtual uint64_t run() = 0;
};

// The workload of churn.py: free a batch of random live IDs, then allocate as many.
template <class Allocator> class ChurnOn : public Churn
{
	Allocator allocator;
	std::mt19937 random{1};
	std::vector<uint32_t> live, chosen;

public:
	ChurnOn(uint32_t size, bool cyclic, uint32_t count, uint32_t filled)
	    : allocator(size, cyclic)
	{
		while (live.size() < std::max(count, filled))
			live.push_back(allocator.alloc());
		std::shuffle(live.begin(), live.end(), random);
		for (; live.size() > count; live.pop_back())
			allocator.free(live.back());
	}

	// Not timed: put back the IDs of the last run, and take random ones off the list.
	void choose(uint32_t batches) override
	{
		live.insert(live.end(), chosen.begin(), chosen.end());
		for (chosen.clear(); chosen.size() < batches * BATCH; live.pop_back()) {
			std::swap(live[random() % live.size()], live.back());
			chosen.push_back(live.back());
		}
	}

	// Returns a hash of the IDs, in their order.
	uint64_t run() override
	{
		uint64_t hash = 0;

		for (auto batch = chosen.begin(); batch < chosen.end(); batch += BATCH) {
			for (auto id = batch; id < batch + BATCH; id++)
				hash += allocator.free(*id);
			for (auto id = batch; id < batch + BATCH; id++)
				hash = 3 * hash + (*id = allocator.alloc());
		}
		return hash;
	}
};

} // namespace

// `which` is the place of a name in test_c.py's CONTESTANTS.
extern "C" Churn *churn_new(int which, uint32_t size, int cyclic, uint32_t live, uint32_t filled)
{
	switch (which) {
	case 0:
		return new ChurnOn<Peer<Bitmap<3>>>(size, cyclic, live, filled);
	case 1:
		return new ChurnOn<Ours>(size, cyclic, live, filled);
	case 2:
		return new ChurnOn<Peer<Bitmap<1>>>(size, cyclic, live, filled);
	default:
		return new ChurnOn<Peer<Tree>>(size, cyclic, live, filled);
	}
}

extern "C" void churn_choose(Churn *churn, uint32_t batches)
{
	churn->choose(batches);
}

extern "C" uint64_t churn_run(Churn *churn)
{
	return churn->run();
}
