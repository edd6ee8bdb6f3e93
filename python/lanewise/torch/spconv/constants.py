"""The settings of spconv that frameworks read or write. Changing one has no effect."""

ALL_WEIGHT_IS_KRSC = True
FILTER_HWIO = False
SPCONV_ALLOW_TF32 = False
SPCONV_USE_DIRECT_TABLE = True
