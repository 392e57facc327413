! The body of the loops in each_kind.inc and each_rank.inc.

! For a section with gaps, the compiler passes a packed copy.
#if RANK == 0
#define PACKED ELEMENT, target
#else
#define PACKED ELEMENT, target, contiguous
#endif

#include TEMPLATE

#undef PACKED
#undef RANK
#undef RANK_SUFFIX
#undef DIMENSIONS
