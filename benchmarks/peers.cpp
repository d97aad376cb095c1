// What a C or C++ model would write instead of bankalloc, and a timed loop for all of them.
//
// A peer is a selector, which finds the least-loaded of 8 banks, and a set of free slots for each
// bank. It checks for a double free, and gives the same IDs as bankalloc while no bank is full. Its
// calls are kept out of line, as those of bankalloc.c are. test_c.py loads this.
#include "bankalloc.h"
#include "churn.hpp"

#include <set>

namespace
{

constexpr uint32_t BANKS = 8, NONE = UINT32_MAX;

// Looks at every bank. It has no branch to mispredict, unlike std::min_element.
class Scan
{
	uint32_t loads[BANKS] = {};

public:
	uint32_t least() const
	{
		uint32_t key = NONE;

#pragma GCC unroll 8
		for (uint32_t bank = 0; bank < BANKS; bank++)
			key = std::min(key, loads[bank] * BANKS + bank);
		return key % BANKS;
	}

	void raise(uint32_t bank)
	{
		loads[bank]++;
	}
	void lower(uint32_t bank)
	{
		loads[bank]--;
	}
};

// A key is a load and then a bank. Node n has the lesser key of nodes 2n and 2n + 1.
class Tournament
{
	uint32_t keys[2 * BANKS] = {0, 0, 0, 4, 0, 2, 4, 6, 0, 1, 2, 3, 4, 5, 6, 7};

	void change(uint32_t bank, uint32_t step)
	{
		uint32_t node = BANKS + bank, key = keys[node] += step;

#pragma GCC unroll 3
		for (int level = 0; level < 3; level++) {
			key = std::min(key, uint32_t{keys[node ^ 1]});
			keys[node /= 2] = key;
		}
	}

public:
	uint32_t least() const
	{
		return keys[1] % BANKS;
	}
	void raise(uint32_t bank)
	{
		change(bank, BANKS);
	}
	void lower(uint32_t bank)
	{
		change(bank, -BANKS);
	}
};

// bankalloc's selector, for one group: ring[load % RING] has a bit for each bank with that load.
class Ring
{
	static constexpr uint32_t RING = 32;
	uint32_t ring[RING] = {(1 << BANKS) - 1}, loads[BANKS] = {}, lowest = 0;

public:
	// The ring's answer is wrong only if that bank is a multiple of RING ahead.
	uint32_t least()
	{
		uint32_t bank = __builtin_ctz(ring[lowest % RING]);

		if (__builtin_expect(loads[bank] != lowest, 0)) {
			bank = std::min_element(loads, loads + BANKS) - loads;
			lowest = loads[bank];
		}
		return bank;
	}

	void raise(uint32_t bank)
	{
		uint32_t load = lowest, rest = ring[load % RING] ^= 1 << bank;

		ring[(load + 1) % RING] ^= 1 << bank;
		loads[bank] = load + 1;
		lowest = load + !rest;
	}

	void lower(uint32_t bank)
	{
		uint32_t load = --loads[bank];

		ring[(load + 1) % RING] ^= 1 << bank;
		ring[load % RING] ^= 1 << bank;
		lowest = load < lowest ? load : lowest;
	}
};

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

// A three-level bitmap for at most 2^18 slots, with no branch that depends on the slot. It finds
// the lowest free slot from the top, and so needs no cursor for that.
class BranchFreeBitmap
{
	uint64_t top = 0, middle[64] = {}, words[64 * 64] = {};

public:
	explicit BranchFreeBitmap(uint32_t) {}

	bool put(uint32_t slot)
	{
		uint64_t bit = uint64_t{1} << (slot % 64);

		if (words[slot / 64] & bit)
			return false;
		words[slot / 64] |= bit;
		middle[slot / 4096] |= uint64_t{1} << (slot / 64 % 64);
		top |= uint64_t{1} << (slot / 4096);
		return true;
	}

	void take(uint32_t slot)
	{
		uint64_t word = words[slot / 64] ^= uint64_t{1} << (slot % 64);

		word = middle[slot / 4096] ^= uint64_t{!word} << (slot / 64 % 64);
		top ^= uint64_t{!word} << (slot / 4096);
	}

	uint32_t next(uint32_t slot) const
	{
		uint32_t index = 0;

		if (slot) {
			if (uint64_t bits = words[slot / 64] >> (slot % 64))
				return slot + __builtin_ctzll(bits);
			if (uint64_t bits = middle[slot / 4096] >> (slot / 64 % 64) >> 1) {
				index = slot / 64 + 1 + __builtin_ctzll(bits);
				return 64 * index + __builtin_ctzll(words[index]);
			}
			index = slot / 4096 + 1;
		}
		if (!(top >> index))
			return NONE;
		index += __builtin_ctzll(top >> index);
		index = 64 * index + __builtin_ctzll(middle[index]);
		return 64 * index + __builtin_ctzll(words[index]);
	}
};

template <class Slots, class Selector> class Peer
{
	static constexpr bool LOWEST_NEEDS_CURSOR = !std::is_same_v<Slots, BranchFreeBitmap>;
	uint32_t size, cursors[BANKS] = {};
	bool cyclic;
	Selector selector;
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
		uint32_t bank = selector.least(), slot = banks[bank].next(cursors[bank]);

		if (slot == NONE && (slot = banks[bank].next(0)) == NONE)
			return -ENOSPC;
		banks[bank].take(slot);
		if (cyclic || LOWEST_NEEDS_CURSOR)
			cursors[bank] = slot + 1;
		selector.raise(bank);
		return slot * BANKS + bank;
	}

	[[gnu::noinline]] int free(uint32_t id)
	{
		uint32_t bank = id % BANKS, slot = id / BANKS;

		if (id >= size || !banks[bank].put(slot))
			return -ENOENT;
		if (!cyclic && LOWEST_NEEDS_CURSOR)
			cursors[bank] = std::min(cursors[bank], slot);
		selector.lower(bank);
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

} // namespace

// `which` is the place of a name in test_c.py's CONTESTANTS.
extern "C" Churn *churn_on_peer(int which, uint32_t size, int cyclic, uint32_t live,
                                uint32_t filled)
{
	switch (which) {
	case 0:
		return new ChurnOn<Peer<Bitmap<3>, Scan>>(live, filled, size, cyclic);
	case 1:
		return new ChurnOn<Ours>(live, filled, size, cyclic);
	case 2:
		return new ChurnOn<Peer<Bitmap<3>, Tournament>>(live, filled, size, cyclic);
	case 3:
		return new ChurnOn<Peer<Bitmap<3>, Ring>>(live, filled, size, cyclic);
	case 4:
		return new ChurnOn<Peer<BranchFreeBitmap, Ring>>(live, filled, size, cyclic);
	case 5:
		return new ChurnOn<Peer<Bitmap<1>, Scan>>(live, filled, size, cyclic);
	default:
		return new ChurnOn<Peer<Tree, Scan>>(live, filled, size, cyclic);
	}
}

extern "C" void churn_choose(Churn *churn, uint32_t pairs)
{
	churn->choose(pairs);
}

extern "C" uint64_t churn_run(Churn *churn)
{
	return churn->run();
}
