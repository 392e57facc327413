// The older name of <fairmq/Channel.h>.

#pragma once

#include <fairmq/Channel.h>
#include <fairmq/FairMQLogger.h>
