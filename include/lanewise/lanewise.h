/* lanewise: SIMD kernels for the irregular operators of 3D perception and graph networks.
 * core.h states the conventions that every operator follows. */
#ifndef LANEWISE_LANEWISE_H
#define LANEWISE_LANEWISE_H

#include "aggregation.h"
#include "attention.h"
#include "ball_query.h"
#include "boxes.h"
#include "conv.h"
#include "conv_map.h"
#include "core.h"
#include "dense.h"
#include "farthest_points.h"
#include "gather_sum.h"
#include "ger.h"
#include "im2col.h"
#include "knn.h"
#include "palette.h"
#include "pool.h"
#include "scatter.h"
#include "softmax.h"
#include "voxelize.h"

#endif
