/* The code cache: translated blocks, and the links between them.
 *
 * Other threads run in the cache while it changes. So code is only ever added, or changed by one
 * atomic store, and its memory is reused only after every thread has left. The caller holds the
 * lock, except for cache_mark_at and cache_exit_*, which need only THREAD_IN_CACHE. */
#ifndef FLOPSCOPE_CACHE_H
#define FLOPSCOPE_CACHE_H

#include "record.h"
#include "zones.h"

/* What one block may use. */
#define BLOCK_MAX_SOURCE_BYTES (2 * KIB)
#define BLOCK_MAX_CODE_BYTES (48 * KIB)
#define BLOCK_MAX_MARKS (4 * KIB)
#define BLOCK_MAX_EXITS 32
#define BLOCK_MAX_LITERALS 4

/* An indirect branch jumps through the table, by the low bits of its target, to a chain of block
 * entries. Each entry compares the other bits, and passes on what is not its own. */
#define LOOKUP_SLOTS (64 * KIB)

/* Says, from `at` bytes into a block until the next mark, how to get the program's state back. */
struct mark {
    uint64_t pc;
    uint32_t site : 24;
    /* Add this to the site's counter, and it holds whole passes only. */
    int32_t owed : 8;
    uint16_t at;
    /* MARK_* here, and the ISA's own from MARK_FIRST_ISA_FLAG on. */
    uint16_t flags;
};

enum {
    /* The code is an unchanged copy, so `pc` advances with it. */
    MARK_COPY = 1 << 0,
    /* `pc` is part of the way through the site. */
    MARK_IN_SITE = 1 << 1,
    MARK_FIRST_ISA_FLAG = 1 << 2
};

enum exit_kind {
    EXIT_PLAIN,
    /* The block cannot have changed the code in its own mapping. */
    EXIT_TRUSTING,
    /* These are never linked. The code at the exit's target is no longer as its translation took
     * it to be, or is about to store to its own mapping. */
    EXIT_CODE_CHANGED,
    EXIT_WRITES_ITSELF
};

/* A direct branch out of a block. Until it is linked, it goes to a stub that enters the runtime. */
struct exit {
    uint64_t target;
    place_t branch;
    uint32_t next_incoming : 30;
    enum exit_kind kind : 2;
};

/* One block in the making. */
struct translation {
    uint64_t pc;
    /* Code can be read up to here. */
    uint64_t limit;
    /* The code at `pc`: a copy if it can change, so that what is checked is what was translated. */
    const uint8_t *source;
    uint64_t file_offset;
    uint32_t path;
    /* The code may be rewritten with no system call, so the block must check it on each entry. */
    bool can_change;
    /* A store outside its mapping can change it only if it is aliased. */
    bool aliased;
    const struct mapping *mapping;
    /* Set by the cache. No other block has it, until the cache is flushed. Less than 2^24. */
    uint32_t number;
    bool wants_entry;
    struct zone *zone;
    uint8_t *start;

    /* Set by the ISA. */
    uint8_t *cursor;
    uint8_t *entry;
    uint8_t *body;
    /* If not NULL: where an EXIT_TRUSTING from the same mapping comes in. */
    uint8_t *trusted_body;
    /* The block depends on the program's code up to here. */
    uint64_t source_end;
    bool counts;
    /* Where the block's last instruction goes, and where it comes back to if it is a call. */
    uint64_t successor, return_pc;
    /* Why the first instruction cannot be translated. GAP_NONE with no body: it will fault. */
    enum gap gap;

    /* Set by the cache, once the block is in it. */
    uint32_t last_exit;
};

extern uint8_t **lookup_table;
/* Looks up the pc in a thread's `target`. */
extern uint8_t *lookup_code;
extern uint32_t cache_generation;

bool cache_create(void);
void cache_destroy(void);
bool cache_overlaps(uint64_t start, uint64_t end);

/* The body of the block at `pc`, or NULL. With `by_lookup`, indirect branches now reach it too. */
uint8_t *cache_find(uint64_t pc, bool by_lookup);
bool cache_has_block_at(uint64_t pc);
/* It may say no when it has. */
bool cache_has_read_page_of(uint64_t pc);
bool cache_has_room(const struct zone *zone);
/* Makes the block and links its exits. The zone must have room. False if it has no body. */
bool cache_translate(struct translation *translation);
/* The next indirect branch to `pc` enters the runtime. */
void cache_withhold(uint64_t pc);
void cache_withhold_all(void);
/* Lets an exit go straight to its target from now on. */
void cache_link(uint32_t exit);
/* Sends every thread in the cache to the runtime at the end of its current block. */
void cache_unlink_all(void);
/* Drops every translation. It relies only on the lists of incoming exits being whole. */
void cache_flush(void);

void cache_invalidate(uint64_t start, uint64_t end);
/* Only those that begin there. */
void cache_invalidate_blocks_at(uint64_t pc);
void cache_invalidate_counting_blocks(void);
/* For code that may have been rewritten while nobody was watching. */
void cache_invalidate_changed_blocks(void);

const struct exit *cache_exit_by_index(uint32_t index);
const struct exit *cache_exit_at(uint64_t address);
bool cache_mark_at(uint64_t address, struct mark *mark);

/* For the ISA, while it translates. */
void cache_add_mark(const struct translation *translation, struct mark mark);
void cache_add_exit(uint64_t target, uint8_t *branch, enum exit_kind kind);
/* A word of data within reach of the block. */
uint64_t *cache_add_literal(uint64_t value);

#endif
