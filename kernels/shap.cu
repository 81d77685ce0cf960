// SHAP values. A thread owns one output of one row, and a layer of the grid is an output.
// explain/paths.py has the method. Its twins there, in leaf_tables.py and in columns.py give the
// same bits. All threads take the same steps, so no warp diverges, and every access is coalesced.
#include "explain/columns.py"
#include "explain/leaf_tables.py"
#include "explain/paths.py"

// One thread's cells in an array of shape (cells, outputs, rows).
template <class T>
struct Cells {
  T* first;
  i64 stride;
  DEVICE T& operator[](i64 cell) const { return first[cell * stride]; }
  DEVICE Cells from(i64 cell) const { return {first + cell * stride, stride}; }
};

template <class T>
DEVICE Cells<T> cells_of(T* array, i64 row, i64 n_rows) {
  return {array + blockIdx.y * n_rows + row, gridDim.y * n_rows};
}

// Returns 1 if a packed split sends the row to its second child. bins: (slots, n_rows).
DEVICE i32 side_of(i64 split, const u8* bins, i64 row, i64 n_rows) {
  u8 shifted = bins[(split >> 16 & 0xFFFFFF) * n_rows + row] - (u8)split;
  return shifted > (u8)(split >> 8);
}

// Adds symmetric trees' tabulated SHAP values to by_feature, of shape (features, outputs, n_rows).
KERNEL(256) look_up(LeafTables tables, i64 n_trees, const u8* bins, i64 n_rows, f64* by_feature) {
  i32 depth = tables.depth;
  FOR_EACH(row, n_rows) {
    Cells<f64> totals = cells_of(by_feature, row, n_rows);
    for (i64 tree = 0; tree < n_trees; tree++) {
      i64 leaf = 0;
      for (i32 level = 0; level < depth; level++) {
        leaf |= side_of(tables.splits[tree * depth + level], bins, row, n_rows) << level;
      }
      const f64* own = tables.values + ((tree << depth) + leaf) * depth * gridDim.y + blockIdx.y;
      i64 first = tables.feature_starts[tree], n_own = tables.feature_starts[tree + 1] - first;
      for (i64 number = 0; number < n_own; number++) {
        totals[tables.features[first + number]] += own[number * gridDim.y];
      }
    }
  }
}

// Bit d - 1 of `follows` is o at depth d. The root, at depth 0, is always followed.
DEVICE bool is_followed(u64 follows, i32 depth) { return !depth || follows >> (depth - 1) & 1; }

// Adds the SHAP values of the trees from first_tree to end_tree to by_feature, by walking them.
// A thread's scratch holds the products and the sums below, each by depth and point, and then the
// values of the current tree's own features.
KERNEL(256) walk_trees(Paths paths, i64 first_tree, i64 end_tree, const u8* bins, i64 n_rows,
                       f64* scratch, f64* by_feature) {
  i32 width = paths.most_points, n_stacked = (paths.most_depth + 1) * width;
  FOR_EACH(row, n_rows) {
    Cells<f64> totals = cells_of(by_feature, row, n_rows), product = cells_of(scratch, row, n_rows);
    Cells<f64> below = product.from(n_stacked), own = below.from(n_stacked);
    for (i32 q = 0; q < width; q++) product[q] = 1.0;
    for (i64 tree = first_tree; tree < end_tree; tree++) {
      i64 first = paths.feature_starts[tree], n_own = paths.feature_starts[tree + 1] - first;
      for (i64 number = 0; number < n_own; number++) own[number] = 0.0;
      i32 n_points = paths.n_points[tree];
      const f64* rule = paths.rules + 2 * n_points * width;
      u64 follows = 0;
      for (i64 at = paths.tour_starts[tree]; at < paths.tour_starts[tree + 1]; at++) {
        i32 step = paths.tour[at], node = step < 0 ? ~step : step;
        i32 depth = paths.depth[node], side = paths.side[node];
        i32 here = depth * width, above = here - width;
        f64 z = paths.z[node], z_before = paths.z_before[node];
        bool followed_before = is_followed(follows, paths.earlier[node]);
        if (step >= 0) {
          bool stays = followed_before & (side_of(paths.split[node], bins, row, n_rows) == side);
          follows = (follows & ~(1ull << (depth - 1))) | (u64)stays << (depth - 1);
          i64 leaf = ~paths.nodes[node];
          for (i32 q = 0; q < n_points; q++) {
            f64 t = rule[2 * q], undoing = 1.0 / (z_before * (1.0 - t) + t);
            f64 kept = stays ? z * (1.0 - t) + t : z * (1.0 - t);
            f64 mine =
                product[above + q] * (followed_before ? kept * undoing : paths.fraction[node]);
            if (leaf < 0) product[here + q] = mine;
            else below[here + q] = paths.values[leaf * gridDim.y + blockIdx.y] * mine;
          }
        } else {
          bool stays = is_followed(follows, depth);
          f64 credit = own[paths.own_feature[node]];
          for (i32 q = 0; q < n_points; q++) {
            f64 t = rule[2 * q], undone = (1.0 - z_before) / (z_before * (1.0 - t) + t);
            f64 slope = (stays ? 1.0 - z : -1.0) / (stays ? z * (1.0 - t) + t : 1.0 - t);
            f64 sum = below[here + q];
            credit += sum * (followed_before ? rule[2 * q + 1] * (slope - undone) : 0.0);
            below[above + q] = (side ? below[above + q] : 0.0) + sum;
          }
          own[paths.own_feature[node]] = credit;
        }
      }
      for (i64 number = 0; number < n_own; number++) {
        totals[paths.features[first + number]] += own[number];
      }
    }
  }
}

// Divides the features' values among the columns, and adds them to by_column, of shape
// (columns, outputs, n_rows). codes: (inputs, n_rows).
KERNEL(256) divide(Division division, const f64* by_feature, const u8* bins, const i32* codes,
                   i64 n_rows, f64* by_column) {
  FOR_EACH(row, n_rows) {
    Cells<const f64> values = cells_of(by_feature, row, n_rows);
    Cells<f64> out = cells_of(by_column, row, n_rows);
    for (i32 at = 0; at < division.n_fractions; at++) {
      out[division.columns[at]] += division.fractions[at] * values[division.features[at]];
    }
    for (i32 at = 0; at < division.n_additions; at++) {
      const i64* line = division.additions + 6 * at;
      i64 column = line[0], is_category = line[1], cell = line[2] * n_rows + row;
      i64 first_code = line[3], n_codes = line[4], first_amount = line[5];
      i64 code = is_category ? (u32)codes[cell] : bins[cell];
      i64 amount = first_amount + lesser(greater(code - first_code, 0ll), n_codes - 1);
      out[column] += division.amounts[amount * gridDim.y + blockIdx.y];
    }
  }
}
