driver_sources += files('box_nms.c', 'box_overlap.c', 'index.c', 'points_in_boxes.c', 'table.c')
f32_kernels += files('kernels/overlap.c', 'kernels/touching.c')
