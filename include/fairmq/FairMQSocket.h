// The older name of <fairmq/Socket.h>.

#pragma once

#include <fairmq/Socket.h>
