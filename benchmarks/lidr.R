# The same jobs in lidR. Prints the crowns found and the seconds taken once lidR has loaded.
# Usage: Rscript lidr.R silva2016|dalponte2016 CHM_OR_POINTS OUT.gpkg
suppressPackageStartupMessages(library(lidR))
arguments <- commandArgs(trailingOnly = TRUE)
options(lidR.progress = FALSE)
set_lidr_threads(2)
invisible(loadNamespace("terra"))
invisible(loadNamespace("sf"))

start <- Sys.time()
if (grepl("\\.la[sz]$", arguments[2])) {
  points <- normalize_height(readLAS(arguments[2], select = "xyzcrn"), tin())
  canopy <- rasterize_canopy(points, 0.5, p2r(subcircle = 0.2)) # widened returns fill pits, as crownmap does
  canopy <- terra::focal(canopy, 3, "mean", na.rm = TRUE)
} else {
  canopy <- terra::rast(arguments[2]) + 0 # the sum loads it into memory, as the algorithms require
}
tops <- locate_trees(canopy, lmf(3))
labels <- match.fun(arguments[1])(canopy, tops)()
crowns <- sf::st_as_sf(terra::as.polygons(labels))
sf::st_write(crowns, arguments[3], delete_dsn = TRUE, quiet = TRUE)
cat("\n", nrow(crowns), as.numeric(Sys.time() - start, units = "secs"), "\n")
