# yaml-language-server: $schema=generated/spec.schema.json
#
# Every enum, attribute and op of meshc, each declared once. `meshc gen` renders this file into
# generated/. docs/reference/spec.md describes the language.
version: 1

dialects:
  meshc:
    summary: Tensor programs for meshes of tile-based accelerator chips.
    runtime: true
    layout:
      interface: Layout
      allowed: requirements

    # ---------------------------------------------------------------------------------------------
    enums:
      MemorySpace:
        summary: The kind of memory that holds a tensor.
        cases:
          Host: {value: 0, spelling: host, summary: "The host's memory, reached over PCIe."}
          Dram: {value: 2, spelling: dram, summary: The chip's DRAM banks.}
          L1: {value: 3, spelling: l1, summary: The cores' own memories.}
          L2: {value: 4, spelling: l2, summary: The memory tiles of an array.}

      TensorMemoryLayout:
        summary: How a tensor's pages are spread over the banks of its memory.
        cases:
          NoneLayout: {value: 0, spelling: none_layout, summary: Host memory has no banks.}
          Interleaved: {value: 1, spelling: interleaved, summary: Page p lies in bank p mod B.}
          SingleBank: {value: 2, spelling: single_bank, summary: Every page lies in bank 0.}
          HeightSharded: {value: 3, spelling: height_sharded, summary: A band of rows per core.}
          WidthSharded: {value: 4, spelling: width_sharded, summary: A band of columns per core.}
          BlockSharded: {value: 5, spelling: block_sharded, summary: A rectangle per core.}

      PageLayout:
        summary: What one page of a tensor holds.
        cases:
          RowMajor: {value: 0, spelling: row_major, summary: "One row, or one shard's piece of it."}
          Tile: {value: 1, spelling: tile, summary: "32x32 values, as four 16x16 faces."}

      Collapse:
        summary: How leading dimensions merge into the rows of two-dimensional storage.
        cases:
          PerMatrix: {value: 0, spelling: per_matrix, summary: Each matrix starts a new tile row.}
          Flat: {value: 1, spelling: flat, summary: All rows follow one another without padding.}

      ShardOrientation:
        summary: The order in which shards, or blocks of work, are dealt to a grid of cores.
        cases:
          RowMajor: {value: 0, spelling: row_major, summary: Along a row of cores first.}
          ColMajor: {value: 1, spelling: col_major, summary: Down a column of cores first.}

      DataFormat:
        summary: How floating-point values are stored on the device.
        cases:
          Native: {value: 0, spelling: native, summary: "As the element type, by IEEE rules."}
          Bf16: {value: 1, spelling: bf16, summary: "bfloat16, with the device's rounding."}
          Bfp8: {value: 2, spelling: bfp8, summary: 16 values of 8 bits share one exponent.}
          Bfp4: {value: 3, spelling: bfp4, summary: 16 values of 4 bits share one exponent.}
          F16: {value: 4, spelling: f16, summary: IEEE half.}
          F8: {value: 5, spelling: f8, summary: "E4M3FNUZ. Beyond 240, a value becomes NaN."}

      MathFidelity:
        summary: How many phases the 5x7-bit multiplier spends on each product.
        table: {function: fidelity_phases, returns: int, summary: The phases that a product costs.}
        cases:
          LoFi: {value: 0, spelling: lofi, data: 1, summary: The high bits of both operands.}
          HiFi2: {value: 2, spelling: hifi2, data: 2, summary: Adds the low bits of the right operand.}
          HiFi3: {value: 3, spelling: hifi3, data: 3, summary: Adds the low bits of the left operand.}
          HiFi4: {value: 4, spelling: hifi4, data: 4, summary: Adds the product of both low parts.}
          Exact:
            {value: 5, spelling: exact, data: 4, summary: Operands are multiplied as they are stored.}

      ReduceKind:
        summary: How several values combine into one.
        cases:
          Sum: {value: 0, spelling: sum}
          Mean: {value: 1, spelling: mean}
          Max: {value: 2, spelling: max, summary: "NaN wins, and +0 is above -0."}
          Min: {value: 3, spelling: min, summary: "NaN wins, and -0 is below +0."}
          Prod: {value: 6, spelling: prod}

      NanGuard:
        summary: Which rows of a softmax that would be NaN become zeros.
        cases:
          NoRows: {value: 0, spelling: no_rows}
          EmptyRows: {value: 1, spelling: empty_rows, summary: Those whose scores are all -inf.}
          AllRows: {value: 2, spelling: all_rows, summary: Also those with a score of NaN or +inf.}

      MeshOrder:
        summary: The order in which a submesh lists its chips. Every order lists all of them.
        cases:
          RowMajor: {value: 0, spelling: row_major, summary: Row by row.}
          Ring: {value: 1, spelling: ring, summary: "Clockwise from the top left, and back to it."}
          Line: {value: 2, spelling: line, summary: "Right, down one, left, down one, and so on."}

      Topology:
        summary: How the chips of a collective pass data on.
        cases:
          Ring: {value: 0, spelling: ring, summary: The last chip is the first one's neighbour.}
          Line: {value: 1, spelling: line}

      MeshShardDirection:
        summary: Whether a tensor is split over chips or joined from them.
        cases:
          FullToShard: {value: 0, spelling: full_to_shard}
          ShardToFull: {value: 1, spelling: shard_to_full}

      MmaElement:
        summary: The type of the values that a matrix intrinsic takes or sums.
        table: {function: element_bits, returns: int, summary: "The bits of one value, if fixed."}
        cases:
          Any: {value: 0, data: 0, summary: Whatever the operand is stored as.}
          F64: {value: 1, data: 64}
          F32: {value: 2, data: 32}
          F16: {value: 3, data: 16}
          Bf16: {value: 4, data: 16}
          F8e4m3fnuz: {value: 5, data: 8}
          F8e5m2fnuz: {value: 6, data: 8}
          Bfp16: {value: 7, data: 9, summary: 8 values of 8 bits share one exponent.}
          I64: {value: 8, data: 64}
          I32: {value: 9, data: 32}
          I16: {value: 10, data: 16}
          I8: {value: 11, data: 8}
          I4: {value: 12, data: 4}

      MmaWiring:
        summary: >-
          The family of hardware that runs an intrinsic. The emulator knows from it, and not from the
          declared layouts, which register the instruction takes for which element.
        cases:
          Cdna: {value: 0}
          Rdna3: {value: 1}
          Rdna4: {value: 2}
          MmaSync: {value: 3}

      # Names and layouts are those of IREE's GPU dialect. Cycles are from AMD's matrix instruction
      # calculator; a case that it was not asked about takes those of the case that it extends.
      MMAIntrinsic:
        summary: >-
          An instruction with which the lanes of a subgroup compute C += A B. Names read
          KIND_C_MxNxK_AB, and each kind has its own hundred numbers.
        spelled_as_named: true
        table: {function: real_instruction, returns: RealInstruction}
        cases:
          MFMA_F32_16x16x4_F32:
            value: 100
            data:
              wiring: cdna
              lanes: 64
              mnk: [16, 16, 4]
              elements: [f32, f32, f32]
              cycles: 32
              a: {thread: [16, 4], strides: [1, 16]}
              b: {thread: [4, 16], strides: [16, 1]}
              c: {thread: [4, 16], strides: [16, 1], element: [4, 1]}
          MFMA_F64_16x16x4_F64:
            value: 101
            data:
              wiring: cdna
              lanes: 64
              mnk: [16, 16, 4]
              elements: [f64, f64, f64]
              cycles: 32
              a: {thread: [16, 4], strides: [1, 16]}
              b: {thread: [4, 16], strides: [16, 1]}
              c: {outer: [4, 1], thread: [4, 16], strides: [16, 1]}
          MFMA_F32_16x16x16_F16:
            value: 102
            data: &mfma_16x16x16
              wiring: cdna
              lanes: 64
              mnk: [16, 16, 16]
              elements: [f16, f16, f32]
              cycles: 16
              a: {thread: [16, 4], strides: [1, 16], element: [1, 4]}
              b: {thread: [4, 16], strides: [16, 1], element: [4, 1]}
              c: {thread: [4, 16], strides: [16, 1], element: [4, 1]}
          MFMA_F32_16x16x16_BF16:
            value: 103
            data: {<<: *mfma_16x16x16, elements: [bf16, bf16, f32]}
          MFMA_I32_16x16x16_I8:
            value: 104
            data: {<<: *mfma_16x16x16, elements: [i8, i8, i32]}
          MFMA_F32_32x32x8_F16:
            value: 105
            data: &mfma_32x32x8
              wiring: cdna
              lanes: 64
              mnk: [32, 32, 8]
              elements: [f16, f16, f32]
              cycles: 32
              a: {thread: [32, 2], strides: [1, 32], element: [1, 4]}
              b: {thread: [2, 32], strides: [32, 1], element: [4, 1]}
              c: {outer: [4, 1], thread: [2, 32], strides: [32, 1], element: [4, 1]}
          MFMA_F32_32x32x8_BF16:
            value: 106
            data: {<<: *mfma_32x32x8, elements: [bf16, bf16, f32]}
          MFMA_I32_32x32x8_I8:
            value: 107
            data: {<<: *mfma_32x32x8, elements: [i8, i8, i32]}
          MFMA_F32_16x16x32_F8E4M3FNUZ:
            value: 108
            data: &mfma_16x16x32
              wiring: cdna
              lanes: 64
              mnk: [16, 16, 32]
              elements: [f8e4m3fnuz, f8e4m3fnuz, f32]
              cycles: 16
              a: {thread: [16, 4], strides: [1, 16], element: [1, 8]}
              b: {thread: [4, 16], strides: [16, 1], element: [8, 1]}
              c: {thread: [4, 16], strides: [16, 1], element: [4, 1]}
          MFMA_F32_16x16x32_F8E5M2FNUZ:
            value: 109
            data: {<<: *mfma_16x16x32, elements: [f8e5m2fnuz, f8e5m2fnuz, f32]}
          MFMA_I32_16x16x32_I8:
            value: 110
            data: {<<: *mfma_16x16x32, elements: [i8, i8, i32]}
          MFMA_F32_32x32x16_F8E4M3FNUZ:
            value: 111
            data: &mfma_32x32x16
              wiring: cdna
              lanes: 64
              mnk: [32, 32, 16]
              elements: [f8e4m3fnuz, f8e4m3fnuz, f32]
              cycles: 32
              a: {thread: [32, 2], strides: [1, 32], element: [1, 8]}
              b: {thread: [2, 32], strides: [32, 1], element: [8, 1]}
              c: {outer: [4, 1], thread: [2, 32], strides: [32, 1], element: [4, 1]}
          MFMA_I32_32x32x16_I8:
            value: 112
            data: {<<: *mfma_32x32x16, elements: [i8, i8, i32]}
          WMMAR3_F32_16x16x16_F16:
            value: 200
            data: &wmmar3_16x16x16
              wiring: rdna3
              lanes: 32
              mnk: [16, 16, 16]
              elements: [f16, f16, f32]
              cycles: 32
              a: {thread: [16, 1], strides: [1, 0], element: [1, 16]}
              b: {thread: [1, 16], strides: [0, 1], element: [16, 1]}
              c: {outer: [8, 1], thread: [2, 16], strides: [16, 1]}
          WMMAR3_F16_16x16x16_F16:
            value: 201
            data: {<<: *wmmar3_16x16x16, elements: [f16, f16, f16]}
          WMMAR3_I32_16x16x16_I8:
            value: 202
            data: {<<: *wmmar3_16x16x16, elements: [i8, i8, i32]}
          WMMAR4_F32_16x16x16_F16:
            value: 300
            data: &wmmar4_16x16x16
              wiring: rdna4
              lanes: 32
              mnk: [16, 16, 16]
              elements: [f16, f16, f32]
              cycles: 16
              a: {thread: [16, 2], strides: [1, 16], element: [1, 8]}
              b: {thread: [2, 16], strides: [16, 1], element: [8, 1]}
              c: {thread: [2, 16], strides: [16, 1], element: [8, 1]}
          WMMAR4_I32_16x16x16_I8:
            value: 301
            data: {<<: *wmmar4_16x16x16, elements: [i8, i8, i32], cycles: 8}
          NV_MMA_SYNC_F32_16x8x16_F16:
            value: 400
            data: &nv_mma_sync_16x8x16
              wiring: mma_sync
              lanes: 32
              mnk: [16, 8, 16]
              elements: [f16, f16, f32]
              cycles: 8 # Not published: this is the rate of MFMA in f16.
              a: {outer: [2, 2], thread: [8, 4], strides: [4, 1], element: [1, 2]}
              b: {outer: [2, 1], thread: [4, 8], strides: [1, 4], element: [2, 1]}
              c: {outer: [2, 1], thread: [8, 4], strides: [4, 1], element: [1, 2]}
              a_order: [0, 1, 4, 5, 2, 3, 6, 7]
          NV_MMA_SYNC_F32_16x8x16_BF16:
            value: 401
            data: {<<: *nv_mma_sync_16x8x16, elements: [bf16, bf16, f32]}

      VirtualMMAIntrinsic:
        summary: A real intrinsic whose K is unrolled or interleaved. No data crosses lanes.
        spelled_as_named: true
        table: {function: virtual_instruction, returns: VirtualInstruction}
        cases:
          VMFMA_F32_16x16x32_F16:
            value: 0
            data:
              base: MFMA_F32_16x16x16_F16
              unroll_k: 2
              a: {thread: [16, 4], strides: [1, 16], element: [1, 8]}
              b: {thread: [4, 16], strides: [16, 1], element: [8, 1]}
          VMFMA_F32_32x32x16_F16:
            value: 1
            data:
              base: MFMA_F32_32x32x8_F16
              unroll_k: 2
              a: {thread: [32, 2], strides: [1, 32], element: [1, 8]}
              b: {thread: [2, 32], strides: [32, 1], element: [8, 1]}
          VMFMA_F32_16x16x32_F8E4M3FNUZ:
            value: 2
            data:
              base: MFMA_F32_16x16x32_F8E4M3FNUZ
              unroll_k: 1
              a: {outer: [1, 2], thread: [16, 4], strides: [1, 16], element: [1, 4]}
              b: {outer: [2, 1], thread: [4, 16], strides: [16, 1], element: [4, 1]}
          VMFMA_F32_32x32x16_F8E4M3FNUZ:
            value: 3
            data:
              base: MFMA_F32_32x32x16_F8E4M3FNUZ
              unroll_k: 1
              a: {outer: [1, 2], thread: [32, 2], strides: [1, 32], element: [1, 4]}
              b: {outer: [2, 1], thread: [2, 32], strides: [32, 1], element: [4, 1]}

      TileIntrinsic:
        summary: A product of whole row-major blocks, on a core that has no lanes.
        spelled_as_named: true
        table: {function: tile_instruction, returns: TileInstruction}
        cases:
          TENSIX_32x32x32:
            value: 0
            summary: The product of two tiles. Its cost follows the fidelity and the chip's timing.
            data: {mnk: [32, 32, 32], elements: [any, any, any], cycles: 64}
          VECTOR_1x32x1:
            value: 1
            summary: Multiply-adds on the vector unit, for operands that no intrinsic takes.
            data: {mnk: [1, 32, 1], elements: [any, any, any], cycles: 1}
          AIE2_F32_4x4x8_BF16:
            value: 100
            data: {mnk: [4, 4, 8], elements: [bf16, bf16, f32], cycles: 1}
          AIE2_I32_4x8x8_I8:
            value: 101
            data: {mnk: [4, 8, 8], elements: [i8, i8, i32], cycles: 1}
          AIE2_I32_4x8x16_I8_I4:
            value: 102
            data: {mnk: [4, 8, 16], elements: [i8, i4, i32], cycles: 1}
          AIE2_I32_4x8x4_I16_I8:
            value: 103
            data: {mnk: [4, 8, 4], elements: [i16, i8, i32], cycles: 1}
          AIE2_I32_4x8x2_I16:
            value: 104
            data: {mnk: [4, 8, 2], elements: [i16, i16, i32], cycles: 1}
          AIE2_I64_2x8x4_I16:
            value: 105
            data: {mnk: [2, 8, 4], elements: [i16, i16, i64], cycles: 1}
          AIE2_I64_4x4x4_I16:
            value: 106
            data: {mnk: [4, 4, 4], elements: [i16, i16, i64], cycles: 1}
          AIE2P_I32_8x8x8_I8:
            value: 200
            data: {mnk: [8, 8, 8], elements: [i8, i8, i32], cycles: 1}
          AIE2P_F32_8x8x8_BFP16:
            value: 201
            data: {mnk: [8, 8, 8], elements: [bfp16, bfp16, f32], cycles: 1}
          AIE2P_F32_4x8x8_BF16:
            value: 202
            summary: Its cycles are not published; they assume the rate of AIE2.
            data: {mnk: [4, 8, 8], elements: [bf16, bf16, f32], cycles: 2}
          AIE2P_I32_4x8x4_I16:
            value: 203
            summary: Its cycles are not published; they assume the rate of AIE2.
            data: {mnk: [4, 8, 4], elements: [i16, i16, i32], cycles: 2}

    flags:
      OperandConstraint:
        summary: The layouts that an op accepts. A layout needs all of its own flags to be allowed.
        cases:
          Host: {bit: 0, spelling: host}
          Dram: {bit: 1, spelling: dram}
          L1: {bit: 2, spelling: l1}
          RowMajor: {bit: 3, spelling: row_major}
          Tile: {bit: 4, spelling: tile}
          Interleaved: {bit: 5, spelling: interleaved}
          SingleBank: {bit: 6, spelling: single_bank}
          HeightSharded: {bit: 7, spelling: height_sharded}
          WidthSharded: {bit: 8, spelling: width_sharded}
          BlockSharded: {bit: 9, spelling: block_sharded}
          Flat: {bit: 10, spelling: flat}
          DataTiled: {bit: 11, spelling: data_tiled}
          Fifo: {bit: 12, spelling: fifo}
        groups:
          sharded: [height_sharded, width_sharded, block_sharded]
          dram_interleaved: [dram, tile, interleaved]
          l1_block_sharded: [l1, tile, block_sharded]
          any_device_tile: [dram, l1, tile, interleaved, sharded]
          any_device: [any_device_tile, row_major]
          anywhere: [any_device, host, single_bank, flat]

    # ---------------------------------------------------------------------------------------------
    counters:
      Load:
        summary: The most that an op asks of any one core, data mover, NoC link, DRAM bank and PCIe link.
        members:
          products: Products of two 32x32 tiles.
          product_phases: The fidelity phases that those products take.
          unpacked_bytes: The bytes of their operands.
          vector_passes: Passes of the vector unit over one tile.
          transfers: The transfers that a data mover issues.
          transfer_bytes: The bytes that it carries.
          matrix_cycles: The cycles of matrix intrinsics, which take the place of tile products.
          local_reads: How often the lanes of such an intrinsic read local memory.
          relayout_bytes: The bytes that pass through local memory only to change lanes.
          link_bytes: The bytes on a link of the NoC.
          bank_read_bytes: The bytes read from a DRAM bank.
          bank_write_bytes: The bytes written to a DRAM bank.
          upload_bytes: The bytes that come from the host.
          download_bytes: The bytes that go to the host.
          function_cycles: The cycles that scalar functions take in the vector unit, beyond its passes.
          buffer_bytes: The size of the buffers in which a core's operands land.

    # ---------------------------------------------------------------------------------------------
    functions:
      round_up:
        summary: The least multiple of `step` that is not below `size`.
        parameters: {size: int, step: int}
        returns: int
        value: ceil_div(size, step) * step

      matrix_columns:
        summary: The length of a stored row.
        parameters: {shape: list<int>}
        returns: int
        value: shape[-1] if len(shape) >= 1 else 1

      matrix_rows:
        summary: The rows of one stored matrix, before padding.
        parameters: {shape: list<int>, layout: TileLayout}
        returns: int
        value: prod(shape[:-1]) if layout.collapse == Collapse.Flat else prod(shape[-2:-1])

      matrix_count:
        summary: How many matrices are stacked in storage.
        parameters: {shape: list<int>, layout: TileLayout}
        returns: int
        value: 1 if layout.collapse == Collapse.Flat else prod(shape[:-2])

      page_side:
        summary: The multiple to which a matrix's sides are padded.
        parameters: {layout: TileLayout}
        returns: int
        value: 32 if layout.page == PageLayout.Tile else 1

      storage_height:
        summary: The rows of two-dimensional storage, padding included.
        parameters: {shape: list<int>, layout: TileLayout}
        returns: int
        value: >-
          matrix_count(shape, layout) * round_up(matrix_rows(shape, layout), page_side(layout))

      storage_width:
        summary: The columns of two-dimensional storage, padding included.
        parameters: {shape: list<int>, layout: TileLayout}
        returns: int
        value: round_up(matrix_columns(shape), page_side(layout))

      takes_formats:
        summary: Whether the device's number formats can stand in for an element type.
        parameters: {element: element_type}
        returns: bool
        value: is_float(element) and element != ElementType.f64

      is_block_format:
        summary: Whether neighbouring values share an exponent.
        parameters: {format: DataFormat}
        returns: bool
        value: format in [DataFormat.Bfp8, DataFormat.Bfp4]

      tile_bytes:
        summary: The bytes that 32x32 stored values take, shared exponents included.
        parameters: {element: element_type, format: DataFormat}
        returns: int
        value: >-
          576 if format == DataFormat.Bfp4
          else 1088 if format == DataFormat.Bfp8
          else 1024 if format == DataFormat.F8
          else 2048 if format == DataFormat.Bf16 or format == DataFormat.F16
          else 1024 * byte_size(element)

      page_bytes:
        summary: The distance between two pages of one bank.
        parameters: {shape: list<int>, element: element_type, layout: TileLayout, alignment: int}
        returns: int
        value: >-
          round_up(
            tile_bytes(element, layout.format) if layout.page == PageLayout.Tile
            else tile_bytes(element, layout.format) // 1024
              * (matrix_columns(shape) if layout.shard is None else layout.shard.width),
            alignment)

      page_count:
        summary: The pages of a tensor that is not sharded.
        parameters: {shape: list<int>, layout: TileLayout}
        returns: int
        value: >-
          storage_height(shape, layout) * storage_width(shape, layout) // 1024
          if layout.page == PageLayout.Tile else storage_height(shape, layout)

      bank_count:
        summary: The banks of one of a chip's memories.
        parameters: {space: MemorySpace, chip: Chip}
        returns: int
        value: >-
          len(chip.dram_banks) if space == MemorySpace.Dram else chip.grid.rows * chip.grid.columns

      pages_per_bank:
        summary: The pages that every bank reserves for a tensor, whether or not it holds any.
        parameters: {shape: list<int>, layout: TileLayout, chip: Chip}
        returns: int
        value: >-
          (layout.shard.height * layout.shard.width // 1024 if layout.page == PageLayout.Tile
           else layout.shard.height) if layout.shard is not None
          else page_count(shape, layout) if layout.memory == TensorMemoryLayout.SingleBank
          else ceil_div(page_count(shape, layout), bank_count(layout.space, chip))

      bytes_per_bank:
        summary: The bytes that a device tensor takes at its address in every bank.
        parameters: {shape: list<int>, element: element_type, layout: TileLayout, chip: Chip}
        returns: int
        value: >-
          pages_per_bank(shape, layout, chip) * page_bytes(shape, element, layout, chip.alignment)

      same_storage:
        summary: Whether two shapes put the same values at the same places under one layout.
        parameters: {before: list<int>, after: list<int>, layout: TileLayout}
        returns: bool
        value: >-
          prod(before) == prod(after) and matrix_columns(before) == matrix_columns(after)
          and (matrix_rows(before, layout) == matrix_rows(after, layout)
               or (matrix_rows(before, layout) % page_side(layout) == 0
                   and matrix_rows(after, layout) % page_side(layout) == 0))

      broadcasts_to:
        summary: Whether a shape stretches to another by NumPy's rules.
        parameters: {shape: list<int>, target: list<int>}
        returns: bool
        value: >-
          len(shape) <= len(target)
          and all(shape[-i] == 1 or shape[-i] == target[-i] for i in range(1, len(shape) + 1))

      with_size:
        summary: A shape with one dimension replaced.
        parameters: {shape: list<int>, axis: int, size: int}
        returns: list<int>
        value: shape[:axis] + [size] + shape[axis + 1:]

      window_positions:
        summary: How many positions a window takes along each spatial dimension.
        parameters: {window: Window}
        returns: list<int>
        value: >-
          [max(0,
               (max(0, (window.image[i] - 1) * window.image_dilations[i] + 1)
                + window.pad_before[i] + window.pad_after[i]
                - (window.kernel[i] - 1) * window.dilations[i] - 1) // window.strides[i] + 1)
           for i in range(len(window.image))]

      is_depthwise:
        summary: Whether each output channel of a convolution reads just one input channel, its own.
        parameters: {groups: int, inputs: int, outputs: int}
        returns: bool
        value: 1 < groups and groups == inputs and groups == outputs

      top_k_scratch_bytes:
        summary: The L1 in which `top_k` finds `batch` results while it reads a row once.
        parameters: {batch: int}
        returns: int
        value: 16 * (2 * batch + 32)

      top_k_batch:
        summary: "How many of its k results `top_k` finds in one reading: all, or whole tiles of them."
        parameters: {k: int, scratch_bytes: int}
        returns: int
        value: >-
          k if k <= 32 or top_k_scratch_bytes(k) <= scratch_bytes
          else 32 * max(1, (scratch_bytes - top_k_scratch_bytes(0))
                           // (top_k_scratch_bytes(32) - top_k_scratch_bytes(0)))

      routing_scratch_bytes:
        summary: >-
          The L1 in which `expert_matmul` sorts some indices by expert, and keeps a share for each.
        parameters: {indices: int, experts: int, share_bytes: int}
        returns: int
        value: round_up(indices * (4 + share_bytes), 16) + round_up(4 * (experts + 2), 16)

      snake_step:
        summary: The row-major index of a step of the walk that turns at the end of every row.
        parameters: {step: int, columns: int}
        returns: int
        value: step if step // columns % 2 == 0 else step + columns - 1 - 2 * (step % columns)

      ring_step:
        summary: >-
          The row-major index of a step of the ring that snakes down an even number of rows and
          returns up the first column.
        parameters: {step: int, rows: int, columns: int}
        returns: int
        value: >-
          0 if step == 0
          else (rows * columns - step) * columns if step > rows * (columns - 1)
          else snake_step(step - 1, columns - 1) + (step - 1) // (columns - 1) + 1

      has_ring:
        summary: Whether a rectangle of chips has a ring order. A single row or column is its own.
        parameters: {shape: Grid}
        returns: bool
        value: shape.rows * shape.columns % 2 == 0 or shape.rows == 1 or shape.columns == 1

      chip_order:
        summary: The row-major indices of a rectangle's chips, listed in an order.
        parameters: {shape: Grid, order: MeshOrder}
        returns: list<int>
        value: >-
          range(shape.rows * shape.columns)
          if order == MeshOrder.RowMajor or shape.rows == 1 or shape.columns == 1
          else [snake_step(i, shape.columns) for i in range(shape.rows * shape.columns)]
          if order == MeshOrder.Line
          else [ring_step(i, shape.rows, shape.columns) for i in range(shape.rows * shape.columns)]
          if shape.rows % 2 == 0
          else [at % shape.rows * shape.columns + at // shape.rows
                for at in [ring_step(-i % (shape.rows * shape.columns), shape.columns, shape.rows)
                           for i in range(shape.rows * shape.columns)]]

      group_size:
        summary: How many chips each group has.
        parameters: {groups: ChipGroups}
        returns: int
        value: prod([groups.mesh[axis] for axis in groups.axes])

      shard_counts:
        summary: Into how many pieces `mesh_shard` cuts each dimension of a tensor.
        parameters: {rank: int, groups: ChipGroups, dims: list<int>}
        returns: list<int>
        value: >-
          [prod([groups.mesh[groups.axes[i]] if dims[i] == dim else 1 for i in range(len(dims))])
           for dim in range(rank)]

      layout_shape:
        summary: The rows and columns that a subgroup holds.
        parameters: {layout: LaneLayout}
        returns: list<int>
        value: "[layout.outer[d] * layout.thread[d] * layout.element[d] for d in [0, 1]]"

      vector_length:
        summary: How many elements each lane holds.
        parameters: {layout: LaneLayout}
        returns: int
        value: prod(layout.outer) * prod(layout.element)

      lane_place:
        summary: Where a lane stands in the grid of threads, along dimension `d`.
        parameters: {layout: LaneLayout, d: int, lane: int}
        returns: int
        value: 0 if layout.thread[d] == 1 else lane // layout.strides[d] % layout.thread[d]

      slot_offset:
        summary: How far element `slot` of a lane's vector lies from its first, along dimension `d`.
        parameters: {layout: LaneLayout, d: int, slot: int}
        returns: int
        value: >-
          slot // prod(layout.element) // layout.outer[1] * layout.thread[0] * layout.element[0]
            + slot // layout.element[1] % layout.element[0]
          if d == 0
          else slot // prod(layout.element) % layout.outer[1] * layout.thread[1] * layout.element[1]
            + slot % layout.element[1]

      held_coordinate:
        summary: The row (`d` is 0) or column (1) of element `slot` of a lane's vector.
        parameters: {layout: LaneLayout, d: int, lane: int, slot: int}
        returns: int
        value: lane_place(layout, d, lane) * layout.element[d] + slot_offset(layout, d, slot)

      fills_subgroup:
        summary: Whether every element is held by the same number of lanes.
        parameters: {layout: LaneLayout, lanes: int}
        returns: bool
        value: >-
          lanes % prod(layout.thread) == 0
          and sorted([lane_place(layout, 0, lane) * layout.thread[1] + lane_place(layout, 1, lane)
                      for lane in range(lanes)])
            == [lane * prod(layout.thread) // lanes for lane in range(lanes)]

      stays_in_lanes:
        summary: >-
          Whether each piece of a virtual operand's vector has the rows (`d` is 0) or columns (1) that
          its base expects of that lane.
        parameters: {layout: LaneLayout, base: LaneLayout, d: int}
        returns: bool
        value: >-
          layout.thread == base.thread and layout.strides == base.strides
          and layout.element[d] == base.element[d]
          and all(slot_offset(layout, d, slot) == slot_offset(base, d, slot % vector_length(base))
                  for slot in range(vector_length(layout)))

      k_mapping:
        summary: >-
          The logical k that a virtual operand feeds to each hardware k of each call, with K along
          dimension `d`. It is read from the first row of A or column of B.
        parameters: {layout: LaneLayout, base: LaneLayout, d: int}
        returns: list<int>
        value: >-
          [pair % layout_shape(layout)[d]
           for pair in sorted([k_pair(layout, base, d, at % base.thread[d], at // base.thread[d])
                               for at in range(base.thread[d] * vector_length(layout))
                               if slot_offset(layout, 1 - d, at // base.thread[d]) == 0])]

      k_pair:
        summary: An element's call, hardware k and logical k, as the digits of one number.
        parameters: {layout: LaneLayout, base: LaneLayout, d: int, place: int, slot: int}
        returns: int
        value: >-
          (slot // vector_length(base) * layout_shape(base)[d] + place * base.element[d]
           + slot_offset(base, d, slot % vector_length(base))) * layout_shape(layout)[d]
          + place * layout.element[d] + slot_offset(layout, d, slot)

      a_layout:
        summary: Which lane holds which element of A. Only real and virtual intrinsics have one.
        parameters: {mma: Mma}
        returns: LaneLayout
        value: subgroup_layouts(mma)[0]

      b_layout:
        summary: The same for B.
        parameters: {mma: Mma}
        returns: LaneLayout
        value: subgroup_layouts(mma)[1]

      c_layout:
        summary: The same for C.
        parameters: {mma: Mma}
        returns: LaneLayout
        value: subgroup_layouts(mma)[2]

      base_instruction:
        summary: The instruction that a virtual intrinsic calls.
        parameters: {intrinsic: VirtualMMAIntrinsic}
        returns: RealInstruction
        value: real_instruction(virtual_instruction(intrinsic).base)

      interleaved_k:
        summary: The logical k that a call of a data-tiled intrinsic has in place of `k`.
        parameters: {k: int, run: int, call: int, calls: int}
        returns: int
        value: (k // run * calls + call) * run + k % run

      packed_places:
        summary: >-
          Where each stored value of a data-tiled B belongs, as k * N + n. They lie by block of
          columns, then by lane, by call and by element.
        parameters: {mma: DataTiledMma}
        returns: list<int>
        value: packed_places_of(real_instruction(mma.intrinsic).b, mma)

      packed_places_of:
        summary: The same, given the intrinsic's layout of B.
        parameters: {b: LaneLayout, mma: DataTiledMma}
        returns: list<int>
        value: >-
          [packed_place(b, mma, at // vector_length(b) // mma.unroll_k,
                        at // vector_length(b) % mma.unroll_k, at % vector_length(b))
           for at in range(prod(mnk_shape(mma)[1:]))]

      packed_place:
        summary: One of those places. `thread` counts on through the blocks of columns.
        parameters: {b: LaneLayout, mma: DataTiledMma, thread: int, call: int, slot: int}
        returns: int
        value: >-
          interleaved_k(thread // b.thread[1] % b.thread[0] * b.element[0] + slot_offset(b, 0, slot),
                        b.element[0], call, mma.unroll_k) * layout_shape(b)[1] * mma.unroll_n
          + thread // prod(b.thread) * layout_shape(b)[1]
          + thread % b.thread[1] * b.element[1] + slot_offset(b, 1, slot)

      stored_element:
        summary: What an intrinsic sees of a tensor's values, or `any` if none is made for them.
        parameters: {element: element_type, format: DataFormat}
        returns: MmaElement
        value: >-
          MmaElement.F8e4m3fnuz if format == DataFormat.F8
          else MmaElement.F16 if format == DataFormat.F16
          else MmaElement.Bf16 if format != DataFormat.Native or element == ElementType.bf16
          else MmaElement.F16 if element == ElementType.f16
          else MmaElement.F32 if element == ElementType.f32
          else MmaElement.F64 if element == ElementType.f64
          else MmaElement.I8 if element == ElementType.i8
          else MmaElement.I16 if element == ElementType.i16
          else MmaElement.Any

      widens_to:
        summary: Whether a core can convert an operand as it reads it, which never rounds.
        parameters: {stored: MmaElement, wanted: MmaElement}
        returns: bool
        value: >-
          wanted in [MmaElement.Any, stored]
          or (stored == MmaElement.F8e4m3fnuz and wanted in [MmaElement.F16, MmaElement.Bf16])
          or (stored in [MmaElement.F8e4m3fnuz, MmaElement.F16, MmaElement.Bf16]
              and wanted == MmaElement.F32)
          or (stored == MmaElement.I8 and wanted == MmaElement.I16)

      takes_operands:
        summary: Whether an intrinsic multiplies an A and a B that are stored so.
        parameters: {mma: Mma, a: MmaElement, b: MmaElement}
        returns: bool
        value: widens_to(a, abc_element_types(mma)[0]) and widens_to(b, abc_element_types(mma)[1])

      most_depthwise_taps:
        summary: How many products of bytes the vector unit can sum without rounding.
        returns: int
        value: 256

      widest_read_bytes:
        summary: The most that a lane reads of local memory at once.
        returns: int
        value: 16

      # The time model, which docs/reference/time.md explains. A rate in GB/s is one in bytes per nanosecond.

      attention_softmax_passes:
        summary: "The vector passes over a tile of scores: finding the peak, exponentiating, summing."
        returns: int
        value: 3

      most_key_parts:
        summary: The most cores that share the keys of one job of a cached attention, as in ttnn.
        returns: int
        value: 16

      rotary_passes:
        summary: The vector passes for a tile of a rotary embedding, one for each of its products.
        returns: int
        value: 2

      scalar_cycles:
        summary: The cycles that one of a formula's operators or functions takes for a tile.
        parameters: {cycles: FunctionCycles, name: string}
        returns: float
        value: >-
          0.0 if name in ["+", "-", "*"]
          else cycles.divide if name in ["/", "fmod"]
          else cycles.sqrt if name == "sqrt"
          else cycles.exp if name in ["exp", "expm1"]
          else cycles.log if name in ["log", "log1p"]
          else cycles.erf if name == "erf"
          else cycles.trig if name in ["sin", "cos", "tan", "asin", "acos", "atan", "atan2"]
          else cycles.exp + cycles.divide if name in ["sinh", "cosh", "tanh"]
          else cycles.log + cycles.sqrt if name in ["asinh", "acosh", "atanh"]
          else cycles.exp + cycles.log if name == "pow"
          else cycles.softmax if name == "softmax"
          else cycles.row_statistics if name == "row_statistics"
          else cycles.tilize if name == "tilize"
          else cycles.select

      packer_ends_chain:
        summary: Whether a chain's last step is a ReLU that the packer applies to what came before.
        parameters: {chain: Chain, follows_product: bool}
        returns: bool
        value: >-
          len(chain.steps) > (0 if follows_product else 1)
          and chain.steps[len(chain.steps) - 1].function == "relu"

      multiplies:
        summary: 1 for an op that uses the matrix unit, and otherwise 0.
        vectorised: true
        parameters: {load: Load}
        returns: float
        value: min(1.0 * (load.products + load.matrix_cycles), 1.0)

      computes:
        summary: 1 for an op that uses the matrix or the vector unit, and otherwise 0.
        vectorised: true
        parameters: {load: Load}
        returns: float
        value: min(multiplies(load) + load.vector_passes, 1.0)

      multiply_cycles:
        summary: The cycles for which a core's matrix unit multiplies.
        vectorised: true
        parameters: {timing: Timing, load: Load}
        returns: float
        value: >-
          load.product_phases * timing.phase_cycles + load.products * timing.product_cycles
          + load.matrix_cycles

      unpack_cycles:
        summary: The cycles in which operands reach the matrix unit.
        vectorised: true
        parameters: {timing: Timing, load: Load}
        returns: float
        value: >-
          (load.unpacked_bytes + load.relayout_bytes) / timing.unpack_bytes_per_cycle
          + load.local_reads / timing.local_reads_per_cycle

      compute_ns:
        summary: The time of a core's matrix and vector units.
        vectorised: true
        parameters: {chip: Chip, load: Load}
        returns: float
        let:
          matrix: max(multiply_cycles(chip.timing, load), unpack_cycles(chip.timing, load))
          vector: load.vector_passes * chip.timing.vector_pass_cycles + load.function_cycles
        value: (matrix + vector) / chip.clock_ghz

      mover_ns:
        summary: >-
          The time of one of a core's data movers. Half of the buffers are in flight at once. A plain
          copy waits less often, since its tiles go straight to their places.
        vectorised: true
        parameters: {chip: Chip, load: Load}
        returns: float
        let:
          issuing: load.transfers * chip.timing.transfer_cycles
          carrying: load.transfer_bytes / chip.timing.transfer_bytes_per_cycle
          waits: max(computes(load) * 1.0, chip.timing.copy_wait_share)
          round_trips: waits * 2.0 * load.transfer_bytes / max(load.buffer_bytes, 1)
        value: (issuing + carrying + round_trips * chip.timing.latency_cycles) / chip.clock_ghz

      noc_link_ns:
        summary: The time that bytes take on one link of the NoC.
        vectorised: true
        parameters: {chip: Chip, bytes: float}
        returns: float
        value: bytes / (chip.noc_bytes_per_cycle * chip.timing.noc_efficiency * chip.clock_ghz)

      dram_read_ns:
        summary: The time of a DRAM bank's reads.
        vectorised: true
        parameters: {chip: Chip, load: Load}
        returns: float
        value: load.bank_read_bytes / (chip.dram_bank_gb_per_s * chip.timing.dram_read_efficiency)

      dram_write_ns:
        summary: The time of a DRAM bank's writes.
        vectorised: true
        parameters: {chip: Chip, load: Load}
        returns: float
        value: load.bank_write_bytes / (chip.dram_bank_gb_per_s * chip.timing.dram_write_efficiency)

      pcie_ns:
        summary: The time of the transfers to and from the host.
        vectorised: true
        parameters: {chip: Chip, load: Load}
        returns: float
        value: >-
          load.upload_bytes / (chip.pcie_gb_per_s * chip.timing.upload_efficiency)
          + load.download_bytes / (chip.pcie_gb_per_s * chip.timing.download_efficiency)

      on_chip_ns:
        summary: >-
          The time of an op once it has started. All resources work at once, but a product overlaps
          imperfectly with its movement, and writes to DRAM at the end.
        vectorised: true
        parameters: {chip: Chip, load: Load}
        returns: float
        let:
          computing: compute_ns(chip, load)
          between_cores: max(mover_ns(chip, load), noc_link_ns(chip, load.link_bytes))
          reading: dram_read_ns(chip, load)
          writing: dram_write_ns(chip, load)
          moving: max(between_cores, max(reading, pcie_ns(chip, load)))
          in_turn: (1.0 - chip.timing.overlap) * min(computing, moving) + writing
        value: max(max(computing, moving) + multiplies(load) * in_turn, reading + writing)

      starting_ns:
        summary: The pause before an op, and the start-up of the kernels that it needs.
        vectorised: true
        parameters: {chip: Chip, load: Load}
        returns: float
        let:
          timing: chip.timing
          first_transfer: min(load.transfers, 1) * timing.latency_cycles / chip.clock_ghz
          computing: computes(load) * timing.compute_startup_ns
          multiplying: multiplies(load) * timing.matrix_startup_ns
        value: timing.launch_ns + timing.startup_ns + first_transfer + computing + multiplying

      op_ns:
        summary: The time of an op that uses no link between chips.
        vectorised: true
        parameters: {chip: Chip, load: Load}
        returns: float
        value: starting_ns(chip, load) + on_chip_ns(chip, load)

      op_kind:
        summary: The kind of measured op that an op counts as, which is a member of `LikelyErrors`.
        parameters: {op: string, has_formula: bool}
        returns: string
        value: >-
          "elementwise" if has_formula or op in ["fused", "cast", "rotary"]
          else "matmul" if op in ["matmul", "expert_matmul", "quantised_matmul"]
          else "conv" if op in ["conv", "quantised_conv"]
          else "attention" if op in ["attention", "cached_attention"]
          else "norm" if op in ["layer_norm", "rms_norm", "softmax"]
          else "collective" if op in ["all_gather", "reduce_scatter", "all_to_all"]
          else "movement"
          if op in ["to_layout", "to_memory_config", "mesh_shard", "variable", "store", "reshape",
                    "transpose", "slice", "broadcast", "rearrange", "concat", "gather",
                    "update_slice", "cache_update"]
          else "other"

      likely_error:
        summary: The share by which the estimate of an op of some kind may well be off.
        parameters: {errors: LikelyErrors, kind: string}
        returns: float
        value: >-
          errors.elementwise if kind == "elementwise" else errors.matmul if kind == "matmul"
          else errors.conv if kind == "conv" else errors.attention if kind == "attention"
          else errors.norm if kind == "norm" else errors.collective if kind == "collective"
          else errors.movement if kind == "movement" else errors.other

      ethernet_link_ns:
        summary: The time that bytes take at the full rate of some parallel links between two chips.
        vectorised: true
        parameters: {mesh: Mesh, links: int, bytes: float}
        returns: float
        value: bytes / (links * mesh.link_gb_per_s)

      relay_ns:
        summary: The time in which the host's bytes cross the mesh to or from chips without PCIe.
        vectorised: true
        parameters: {mesh: Mesh, links: int, hops: int, bytes: float}
        returns: float
        value: hops * mesh.hop_ns + ethernet_link_ns(mesh, links, bytes)

      relayed_op_ns:
        summary: The time of an op whose transfers with the host take `relay` to cross the mesh.
        vectorised: true
        parameters: {chip: Chip, load: Load, relay: float}
        returns: float
        value: starting_ns(chip, load) + max(on_chip_ns(chip, load), relay)

      collective_timing:
        summary: The constants by which a collective's time is estimated, given the op's name.
        parameters: {timing: Timing, op: string}
        returns: CollectiveTiming
        value: >-
          timing.exchange if op == "all_to_all" or op == "collective_permute"
          else timing.reduce if op == "reduce_scatter" or op == "all_reduce"
          else timing.gather

      filling_ns:
        summary: >-
          The time in which a collective's first chunk travels hop by hop. `bytes` are all that pass
          between the busiest pair of neighbours.
        vectorised: true
        parameters: {chip: Chip, mesh: Mesh, op: string, links: int, hops: int, bytes: float}
        returns: float
        value: >-
          hops * (mesh.hop_ns + collective_timing(chip.timing, op).step_ns)
          + ethernet_link_ns(mesh, links, min(bytes, hops * chip.timing.chunk_bytes))

      streaming_ns:
        summary: The time in which those bytes stream behind the first chunk.
        vectorised: true
        parameters:
          {chip: Chip, mesh: Mesh, op: string, topology: Topology, links: int, hops: int, bytes: float}
        returns: float
        let:
          timing: collective_timing(chip.timing, op)
          efficiency: >-
            timing.ring_efficiency if topology == Topology.Ring
            else timing.pair_efficiency if hops == 1 else timing.line_efficiency
        value: ethernet_link_ns(mesh, links, bytes) / efficiency

      collective_op_ns:
        summary: The time of a collective, which streams as fast as links, NoC and DRAM allow.
        vectorised: true
        parameters: {chip: Chip, load: Load, op: string, filling: float, streaming: float}
        returns: float
        let:
          dram: dram_read_ns(chip, load) + dram_write_ns(chip, load)
          on_chip: max(dram, noc_link_ns(chip, load.link_bytes))
        value: collective_timing(chip.timing, op).setup_ns + filling + max(streaming, on_chip)

    # ---------------------------------------------------------------------------------------------
    interfaces:
      Layout:
        summary: Where and how a tensor is stored. Each family of targets has its own attribute.
        queries:
          memory_space:
            summary: The memory that holds the tensor.
            returns: MemorySpace
          has_sharded_memory_layout:
            summary: Whether each core holds one contiguous piece of the tensor.
            returns: bool
          requirements:
            summary: The flags that an operand must allow to take this layout.
            returns: OperandConstraint

      Mma:
        summary: A way to compute C += A B on one block. Every target's products are chosen through it.
        queries:
          mnk_shape:
            summary: M, N and K of the block.
            returns: list<int>
          abc_element_types:
            summary: The types of A, B and C.
            returns: list<MmaElement>
          abc_vector_lengths:
            summary: How many elements of A, B and C each lane holds.
            returns: list<int>
          subgroup_size:
            summary: The lanes that work together, or 1 on a core that has none.
            returns: int
          block_cycles:
            summary: How long the matrix unit takes for one block.
            returns: int
          subgroup_layouts:
            summary: Those of A, B and C, or none. Use `a_layout`, `b_layout` and `c_layout`.
            returns: list<LaneLayout>

    attributes:
      Grid:
        summary: A rectangle of chips, or one of cores that starts at the chip's top-left core.
        parameters:
          rows: int
          columns: int
        checks:
          - require: rows >= 1 and columns >= 1
            message: "a grid needs at least one row and one column, but this one is {rows}x{columns}"

      ShardSpec:
        summary: How two-dimensional storage is cut into shards. The last ones may be partial.
        parameters:
          grid: Grid
          height: {type: int, summary: Rows of storage in one shard.}
          width: {type: int, summary: Columns of storage in one shard.}
          orientation: {type: ShardOrientation, default: row_major}
        checks:
          - require: height >= 1 and width >= 1
            message: "a shard needs at least one row and one column, but this one is {height}x{width}"

      TileLayout:
        summary: The layout of a tensor on a tile target, or on its host.
        parameters:
          space: MemorySpace
          memory: {type: TensorMemoryLayout, default: interleaved}
          page: {type: PageLayout, default: tile}
          format: {type: DataFormat, default: native}
          shard: optional<ShardSpec>
          collapse: {type: Collapse, default: per_matrix}
          packing:
            type: optional<DataTiledMma>
            summary: If given, each tile holds its values in the order of `packed_places`.
        implements:
          Layout:
            memory_space: space
            has_sharded_memory_layout: shard is not None
            requirements: >-
              (OperandConstraint.Host if space == MemorySpace.Host
               else OperandConstraint.Dram if space == MemorySpace.Dram
               else OperandConstraint.L1)
              | (OperandConstraint.Tile if page == PageLayout.Tile else OperandConstraint.RowMajor)
              | (OperandConstraint() if packing is None else OperandConstraint.DataTiled)
              | (OperandConstraint.Flat if collapse == Collapse.Flat else OperandConstraint())
              | (OperandConstraint.Interleaved if memory == TensorMemoryLayout.Interleaved
                 else OperandConstraint.SingleBank if memory == TensorMemoryLayout.SingleBank
                 else OperandConstraint.HeightSharded if memory == TensorMemoryLayout.HeightSharded
                 else OperandConstraint.WidthSharded if memory == TensorMemoryLayout.WidthSharded
                 else OperandConstraint.BlockSharded if memory == TensorMemoryLayout.BlockSharded
                 else OperandConstraint())
        checks:
          - require: space != MemorySpace.L2
            message: only arrays have an l2; use dram or l1
          - require: (space == MemorySpace.Host) == (memory == TensorMemoryLayout.NoneLayout)
            message: "host tensors, and no others, have none_layout, but this is {space} with {memory}"
          - require: >-
              space != MemorySpace.Host
              or (page == PageLayout.RowMajor and format == DataFormat.Native)
            message: "a host tensor is row_major and native, but this one is {page} and {format}"
          - require: >-
              (shard is not None) == (memory in [TensorMemoryLayout.HeightSharded,
                TensorMemoryLayout.WidthSharded, TensorMemoryLayout.BlockSharded])
            message: "sharded layouts, and no others, have a shard, but this one is {memory}"
          - require: space != MemorySpace.Dram or memory != TensorMemoryLayout.BlockSharded
            message: DRAM cannot be block_sharded; use l1, or shard by height or width
          - require: page == PageLayout.Tile or not is_block_format(format)
            message: "{format} exists only in tiles; use the tile page layout, or bf16"
          - require: >-
              shard is None or page != PageLayout.Tile
              or (shard.height % 32 == 0 and shard.width % 32 == 0)
            message: both sides of a tiled shard must be multiples of 32
          - require: >-
              packing is None
              or (page == PageLayout.Tile and not is_block_format(format)
                  and mnk_shape(packing)[1:] == [32, 32])
            message: only tiles without shared exponents are packed, with N and K unrolled to 32
        tensor_checks:
          - require: format == DataFormat.Native or takes_formats(element)
            message: "{format} holds floats of up to 32 bits, not {element}; use the native format"
          - require: >-
              shard is None or memory != TensorMemoryLayout.HeightSharded
              or shard.width == storage_width(shape, self)
            message: "a height shard must span the whole stored width of {storage_width(shape, self)}"
          - require: >-
              shard is None or memory != TensorMemoryLayout.WidthSharded
              or shard.height == storage_height(shape, self)
            message: "a width shard must span the whole stored height of {storage_height(shape, self)}"
          - require: >-
              shard is None or memory == TensorMemoryLayout.BlockSharded
              or ceil_div(storage_height(shape, self), shard.height)
                * ceil_div(storage_width(shape, self), shard.width)
                <= shard.grid.rows * shard.grid.columns
            message: there are more shards than cores; enlarge the shard or the grid
          - require: >-
              shard is None or memory != TensorMemoryLayout.BlockSharded
              or (ceil_div(storage_height(shape, self), shard.height)
                  <= (shard.grid.rows if shard.orientation == ShardOrientation.RowMajor
                      else shard.grid.columns)
                  and ceil_div(storage_width(shape, self), shard.width)
                  <= (shard.grid.columns if shard.orientation == ShardOrientation.RowMajor
                      else shard.grid.rows))
            message: the blocks do not fit the grid of cores; enlarge the shard or the grid

      ArrayLayout:
        summary: The layout of the objects that pass through a FIFO of an array.
        parameters:
          level: {type: MemorySpace, summary: "dram behind a shim tile, l2 or l1."}
          packing:
            type: optional<Grid>
            summary: >-
              An object is cut into row-major blocks of this shape, which are stored column after
              column. Without it, the object is row-major.
        implements:
          Layout:
            memory_space: level
            has_sharded_memory_layout: "false"
            requirements: OperandConstraint.Fifo
        checks:
          - require: level != MemorySpace.Host
            message: an array cannot reach the host's memory; use dram, l2 or l1
        tensor_checks:
          - require: >-
              packing is None
              or (len(shape) >= 2 and shape[-2] % packing.rows == 0
                  and shape[-1] % packing.columns == 0)
            message: "{shape} does not divide into blocks of {packing}"

      LaneLayout:
        summary: Which lane holds which element of an operand. Each list is [rows, columns].
        parameters:
          outer: {type: list<int>, default: [1, 1], summary: How often the grid of lanes repeats.}
          thread: {type: list<int>, summary: The grid of lanes that lay their patches side by side.}
          strides: {type: list<int>, summary: How far the lane's number moves per step in that grid.}
          element: {type: list<int>, default: [1, 1], summary: The patch that one lane holds.}
        checks:
          - require: all(len(pair) == 2 for pair in [outer, thread, strides, element])
            message: each list of a lane layout has two entries, for rows and for columns
          - require: >-
              min(outer + thread + element) >= 1
              and all(strides[d] >= 1 or thread[d] == 1 for d in [0, 1])
            message: counts must be positive, and so must a stride along which there are several lanes

      RealInstruction:
        summary: What is declared of a real intrinsic.
        parameters:
          wiring: MmaWiring
          lanes: int
          mnk: list<int>
          elements: {type: list<MmaElement>, summary: "Of A, B and C."}
          cycles: int
          a: {type: LaneLayout, summary: Over M x K.}
          b: {type: LaneLayout, summary: Over K x N.}
          c: {type: LaneLayout, summary: Over M x N.}
          a_order:
            type: list<int>
            default: []
            summary: The element of a lane's A that each register takes, if not its own.
        checks:
          - &sizes_and_types
            require: len(mnk) == 3 and len(elements) == 3 and min(mnk + [cycles]) >= 1
            message: an intrinsic has three positive sizes, three element types and takes some cycles
          - require: >-
              layout_shape(a) == [mnk[0], mnk[2]] and layout_shape(b) == [mnk[2], mnk[1]]
              and layout_shape(c) == mnk[:2]
            message: >-
              the layouts cover {layout_shape(a)}, {layout_shape(b)} and {layout_shape(c)}, but M, N
              and K are {mnk}
          - require: lanes >= 1 and all(fills_subgroup(layout, lanes) for layout in [a, b, c])
            message: "the threads and strides do not share the elements evenly among {lanes} lanes"
          - require: len(a_order) == 0 or sorted(a_order) == range(vector_length(a))
            message: "a_order must name each of a lane's {vector_length(a)} elements once"

      VirtualInstruction:
        summary: >-
          What is declared of a virtual intrinsic. Each lane's A and B are cut into `unroll_k` pieces,
          one for each call. M, N, the types and the layout of C are those of the base.
        parameters:
          base: MMAIntrinsic
          unroll_k: int
          a: LaneLayout
          b: LaneLayout
        checks:
          - require: >-
              layout_shape(a) == [real_instruction(base).mnk[0], unroll_k * real_instruction(base).mnk[2]]
              and layout_shape(b) == [layout_shape(a)[1], real_instruction(base).mnk[1]]
            message: >-
              the layouts cover {layout_shape(a)} and {layout_shape(b)}, which is not {base} with K
              unrolled {unroll_k} times
          - require: >-
              stays_in_lanes(a, real_instruction(base).a, 0)
              and stays_in_lanes(b, real_instruction(base).b, 1)
            message: "data would have to cross lanes or change rows on its way to {base}"
          - require: >-
              k_mapping(a, real_instruction(base).a, 1) == k_mapping(b, real_instruction(base).b, 0)
            message: >-
              A and B must feed K in one order, but A gives
              {k_mapping(a, real_instruction(base).a, 1)} and B
              {k_mapping(b, real_instruction(base).b, 0)}

      TileInstruction:
        summary: What is declared of an intrinsic without lanes.
        parameters:
          mnk: list<int>
          elements: {type: list<MmaElement>, summary: "Of A, B and C."}
          cycles: int
        checks:
          - *sizes_and_types

      RealMma:
        summary: One call of a real intrinsic.
        parameters:
          intrinsic: MMAIntrinsic
        implements:
          Mma:
            mnk_shape: real_instruction(intrinsic).mnk
            abc_element_types: real_instruction(intrinsic).elements
            abc_vector_lengths: &of_layouts "[vector_length(each) for each in subgroup_layouts(self)]"
            subgroup_size: real_instruction(intrinsic).lanes
            block_cycles: real_instruction(intrinsic).cycles
            subgroup_layouts: >-
              [real_instruction(intrinsic).a, real_instruction(intrinsic).b,
               real_instruction(intrinsic).c]

      VirtualMma:
        summary: The calls of a real intrinsic that make up a virtual one.
        parameters:
          intrinsic: VirtualMMAIntrinsic
        implements:
          Mma:
            mnk_shape: base_instruction(intrinsic).mnk[:2] + layout_shape(a_layout(self))[1:]
            abc_element_types: base_instruction(intrinsic).elements
            abc_vector_lengths: *of_layouts
            subgroup_size: base_instruction(intrinsic).lanes
            block_cycles: virtual_instruction(intrinsic).unroll_k * base_instruction(intrinsic).cycles
            subgroup_layouts: >-
              [virtual_instruction(intrinsic).a, virtual_instruction(intrinsic).b,
               base_instruction(intrinsic).c]

      DataTiledMma:
        summary: >-
          Calls of a real intrinsic on a B that lies in memory in the order in which the lanes read
          it. Repeats along M and N are outermost, and those along K are interleaved. It unrolls K
          itself, so it takes no virtual intrinsic.
        parameters:
          intrinsic: MMAIntrinsic
          unroll_m: {type: int, default: 1}
          unroll_n: {type: int, default: 1}
          unroll_k: {type: int, default: 1}
        implements:
          Mma:
            mnk_shape: >-
              [real_instruction(intrinsic).mnk[d] * [unroll_m, unroll_n, unroll_k][d] for d in [0, 1, 2]]
            abc_element_types: real_instruction(intrinsic).elements
            abc_vector_lengths: >-
              [vector_length(real_instruction(intrinsic).a) * unroll_m * unroll_k,
               vector_length(real_instruction(intrinsic).b) * unroll_k * unroll_n,
               vector_length(real_instruction(intrinsic).c) * unroll_m * unroll_n]
            subgroup_size: real_instruction(intrinsic).lanes
            block_cycles: real_instruction(intrinsic).cycles * unroll_m * unroll_n * unroll_k
            subgroup_layouts: "[]"
        checks:
          - require: all(1 <= count and count <= 32 for count in [unroll_m, unroll_n, unroll_k])
            message: an intrinsic is unrolled from 1 to 32 times each way

      TileMma:
        summary: One product of whole blocks, such as Tensix tiles or AIE vectors.
        parameters:
          intrinsic: TileIntrinsic
        implements:
          Mma:
            mnk_shape: tile_instruction(intrinsic).mnk
            abc_element_types: tile_instruction(intrinsic).elements
            abc_vector_lengths: "[prod(mnk_shape(self)) // mnk_shape(self)[d] for d in [1, 0, 2]]"
            subgroup_size: "1"
            block_cycles: tile_instruction(intrinsic).cycles
            subgroup_layouts: "[]"

      Silicon:
        summary: Makes an op's products take the bits that Tensix's matrix unit gives.
        parameters:
          fidelity: MathFidelity
          has_bf16_accumulator: {type: bool, default: false}
          has_minus_one_flaw:
            type: bool
            default: false
            summary: Whether a sum of -1 in the last place comes out 2^27 times too large.

      Schedule:
        summary: >-
          How one op is split over cores. The result's tiles are cut into blocks, which are dealt to
          the grid in order.
        parameters:
          grid: Grid
          block_rows: {type: int, summary: Tile rows of the result that one core computes.}
          block_columns: {type: int, summary: Tile columns of the result that one core computes.}
          buffers:
            type: list<int>
            summary: Tiles of L1 in which transfers land, for each operand and then each result.
          scratch_bytes: {type: int, default: 0, summary: Further L1 that each core works in.}
          step_rows: {type: int, default: 1, summary: Tile rows that a contraction does at a time.}
          step_columns: {type: int, default: 1, summary: Tile columns that it does at a time.}
          step_depth: {type: int, default: 1, summary: Tiles of the summed dimension at a time.}
          orientation: {type: ShardOrientation, default: row_major}
          intrinsics:
            type: list<Mma>
            default: []
            summary: One for each of the op's products, in order. Without any, it multiplies tiles.
          swaps_operands:
            type: bool
            default: false
            summary: Whether the intrinsics compute each product's transpose, from B^T and A^T.
          cores:
            type: list<int>
            default: []
            summary: >-
              The core of each block, counted along the grid's rows, if they are not dealt in order.
          silicon: {type: optional<Silicon>, summary: "Without it, products are summed by IEEE rules."}
        checks:
          - require: silicon is None or len(intrinsics) == 0
            message: silicon arithmetic is that of whole tiles, and takes no intrinsics
          - require: min([block_rows, block_columns, step_rows, step_columns, step_depth]) >= 1
            message: blocks and steps need at least one tile each way
          - require: all(tiles >= 1 for tiles in buffers) and scratch_bytes >= 0
            message: every buffer needs at least one tile, and scratch cannot be negative
          - require: all(0 <= core and core < grid.rows * grid.columns for core in cores)
            message: "the cores of a {grid.rows}x{grid.columns} grid are counted from 0, not {cores}"

      NocNode:
        summary: A position on the network on chip.
        parameters:
          x: int
          y: int

      CollectiveTiming:
        summary: What one kind of collective costs beyond the links' own latency and rate.
        parameters:
          setup_ns: {type: float, default: 0.0, summary: Starting the op on all of its chips.}
          step_ns: {type: float, default: 0.0, summary: The handshake at each hop.}
          pair_efficiency:
            {type: float, default: 1.0, summary: The share of the links' rate that two chips reach.}
          line_efficiency: {type: float, default: 1.0, summary: The same on a longer line.}
          ring_efficiency: {type: float, default: 1.0, summary: The same on a ring.}
        checks:
          - require: setup_ns >= 0.0 and step_ns >= 0.0
            message: a time cannot be negative
          - require: >-
              all(0.0 < share and share <= 1.0
                  for share in [pair_efficiency, line_efficiency, ring_efficiency])
            message: an efficiency is above 0 and at most 1

      FunctionCycles:
        summary: What a function of a whole tile takes, beyond the pass of the vector unit.
        parameters:
          select: {type: float, default: 0.0, summary: "A comparison, choice, rounding or bit op."}
          divide: {type: float, default: 0.0}
          sqrt: {type: float, default: 0.0}
          exp: {type: float, default: 0.0}
          log: {type: float, default: 0.0}
          erf: {type: float, default: 0.0}
          trig: {type: float, default: 0.0}
          softmax: {type: float, default: 0.0, summary: The approximate exponential of some scores.}
          row_statistics:
            {type: float, default: 0.0, summary: Turning the sums of a row of tiles into factors.}
          tilize: {type: float, default: 0.0, summary: Making a tile of a convolution's windows.}
        checks:
          - require: >-
              all(cost >= 0.0 for cost in [select, divide, sqrt, exp, log, erf, trig, softmax,
                                           row_statistics, tilize])
            message: a time cannot be negative

      LikelyErrors:
        summary: >-
          For each kind of op, the e such that two of three measurements lie within a factor of 1 + e
          of their estimates.
        parameters:
          matmul: {type: float, default: 0.0}
          conv: {type: float, default: 0.0}
          attention: {type: float, default: 0.0}
          norm: {type: float, default: 0.0}
          elementwise: {type: float, default: 0.0}
          movement: {type: float, default: 0.0}
          collective: {type: float, default: 0.0}
          other: {type: float, default: 0.0, summary: Ops of a kind that was not measured.}
          host: {type: float, default: 0.0, summary: The host's part of a decoder's time.}
        checks:
          - require: >-
              all(error >= 0.0 for error in [matmul, conv, attention, norm, elementwise, movement,
                                             collective, other, host])
            message: an error cannot be negative

      Timing:
        summary: The constants of the time estimate. The defaults describe a chip that wastes nothing.
        parameters:
          calibrated:
            {type: bool, default: false, summary: Whether they were fitted to this hardware.}
          launch_ns: {type: float, default: 0.0, summary: The pause between two ops of a trace.}
          phase_cycles:
            {type: float, default: 16.0, summary: One fidelity phase of a product of two tiles.}
          product_cycles: {type: float, default: 0.0, summary: Issuing such a product.}
          unpack_bytes_per_cycle:
            {type: float, default: 256.0, summary: How fast operands reach the matrix engine.}
          local_reads_per_cycle:
            {type: float, default: 2.0, summary: "How many lanes can read their operands at once."}
          vector_pass_cycles:
            {type: float, default: 32.0, summary: One pass of the vector unit over a tile.}
          transfer_cycles: {type: float, default: 0.0, summary: Issuing one transfer.}
          transfer_bytes_per_cycle:
            {type: float, default: 64.0, summary: What one of a core's two data movers carries.}
          overlap:
            type: float
            default: 1.0
            summary: How much of the shorter of compute and movement hides behind the longer.
          dram_read_efficiency:
            {type: float, default: 1.0, summary: The share of a bank's rate that reads reach.}
          dram_write_efficiency: {type: float, default: 1.0, summary: The same for writes.}
          upload_efficiency:
            {type: float, default: 1.0, summary: The share of PCIe's rate towards the chip.}
          download_efficiency: {type: float, default: 1.0, summary: The same towards the host.}
          chunk_bytes:
            {type: float, default: 0.0, summary: What a chip receives before it passes data on.}
          gather: {type: CollectiveTiming, default: {}, summary: Collectives that copy to all.}
          reduce: {type: CollectiveTiming, default: {}, summary: Collectives that combine.}
          exchange:
            {type: CollectiveTiming, default: {}, summary: Collectives that send to one chip each.}
          startup_ns: {type: float, default: 0.0, summary: Starting a core's data movers.}
          compute_startup_ns: {type: float, default: 0.0, summary: Starting its compute kernel too.}
          matrix_startup_ns:
            {type: float, default: 0.0, summary: Setting up the multicasts of a product as well.}
          latency_cycles: {type: float, default: 0.0, summary: The round trip of a transfer.}
          copy_wait_share:
            {type: float, default: 0.0, summary: The share of round trips that a plain copy waits for.}
          noc_efficiency:
            {type: float, default: 1.0, summary: The share of a link's rate that transfers reach.}
          functions: {type: FunctionCycles, default: {}}
          call_ns: {type: float, default: 0.0, summary: The host's part of replaying a trace.}
          dispatch_ns:
            {type: float, default: 0.0, summary: The host's part of each op outside a trace.}
          token_ns: {type: float, default: 0.0, summary: The host's part of each token of a decoder.}
          errors: {type: LikelyErrors, default: {}}
        checks:
          - require: >-
              all(cost >= 0.0 for cost in [launch_ns, product_cycles, transfer_cycles, chunk_bytes,
                                           startup_ns, compute_startup_ns, matrix_startup_ns,
                                           latency_cycles, copy_wait_share, call_ns, dispatch_ns,
                                           token_ns])
            message: a time or a size cannot be negative
          - require: >-
              all(amount > 0.0 for amount in [phase_cycles, vector_pass_cycles, local_reads_per_cycle,
                                              unpack_bytes_per_cycle, transfer_bytes_per_cycle])
            message: the engines' cycles and all rates must be positive
          - require: 0.0 <= overlap and overlap <= 1.0
            message: the overlap is from 0 to 1
          - require: >-
              all(0.0 < share and share <= 1.0
                  for share in [dram_read_efficiency, dram_write_efficiency, upload_efficiency,
                                download_efficiency, noc_efficiency])
            message: an efficiency is above 0 and at most 1

      Chip:
        summary: One chip of a tile target.
        parameters:
          grid: {type: Grid, summary: The cores that ops run on.}
          l1_bytes: {type: int, summary: The size of each core's memory.}
          l1_reserved_bytes: {type: int, summary: What firmware keeps at the bottom of it.}
          dram_banks: {type: list<NocNode>, summary: Where each DRAM bank joins the network.}
          dram_bank_bytes: int
          alignment: {type: int, summary: Addresses and pages are multiples of this many bytes.}
          noc: {type: Grid, summary: The size of the two one-way tori.}
          core_xs: {type: list<int>, summary: The network column of each column of cores.}
          core_ys: {type: list<int>, summary: The network row of each row of cores.}
          pcie: {type: NocNode, summary: Where the host joins the network.}
          clock_ghz: float
          noc_bytes_per_cycle: {type: float, summary: What one link carries.}
          dram_bank_gb_per_s: float
          pcie_gb_per_s: float
          timing: {type: Timing, default: {}}
          intrinsics:
            type: list<Mma>
            default: []
            summary: The real intrinsics of each core. Without any, it multiplies whole tiles.
        checks:
          - require: 0 <= l1_reserved_bytes and l1_reserved_bytes < l1_bytes
            message: "the L1 reserve of {l1_reserved_bytes} bytes leaves nothing of {l1_bytes}"
          - require: len(dram_banks) >= 1 and dram_bank_bytes >= 1
            message: a chip needs at least one DRAM bank that is not empty
          - require: alignment in [16, 32, 64, 128, 256]
            message: "the alignment must be 16, 32, 64, 128 or 256 bytes, not {alignment}"
          - require: len(core_xs) == grid.columns and len(core_ys) == grid.rows
            message: "a {grid.rows}x{grid.columns} grid needs that many network rows and columns"
          - require: >-
              all(0 <= x and x < noc.columns for x in core_xs + [n.x for n in dram_banks + [pcie]])
              and all(0 <= y and y < noc.rows for y in core_ys + [n.y for n in dram_banks + [pcie]])
            message: "cores, banks and PCIe must lie on the {noc.rows}x{noc.columns} network"
          - require: >-
              all(rate > 0.0
                  for rate in [clock_ghz, noc_bytes_per_cycle, dram_bank_gb_per_s, pcie_gb_per_s])
            message: the clock and all rates must be positive

      ChipPosition:
        summary: Where a chip lies in a mesh.
        parameters:
          row: int
          column: int

      Mesh:
        summary: All chips of a target, and the Ethernet links between neighbours.
        parameters:
          shape: Grid
          wraps:
            type: list<int>
            default: []
            summary: The axes whose ends are linked. 0 closes each column, and 1 each row.
          links: {type: int, default: 0, summary: The links between two neighbours.}
          link_gb_per_s: {type: float, default: 0.0, summary: What one link carries each way.}
          hop_ns: {type: float, default: 0.0, summary: The latency from a chip to its neighbour.}
          pcie:
            type: list<ChipPosition>
            default: []
            summary: The chips that the host reaches directly. If none is listed, all are.
        checks:
          - require: shape.rows <= 32 and shape.columns <= 32
            message: "a mesh is at most 32x32 chips, but this one is {shape.rows}x{shape.columns}"
          - require: all(axis in [0, 1] for axis in wraps)
            message: "a mesh has the axes 0 and 1, so {wraps} cannot wrap"
          - require: >-
              shape.rows * shape.columns == 1
              or (links >= 1 and link_gb_per_s > 0.0 and hop_ns >= 0.0)
            message: neighbours need at least one link with a positive rate
          - require: >-
              all(0 <= chip.row and chip.row < shape.rows
                  and 0 <= chip.column and chip.column < shape.columns for chip in pcie)
            message: "the chips with PCIe must lie in the {shape.rows}x{shape.columns} mesh"

      Submesh:
        summary: The chips of a device. They are one rectangle of a mesh, or several stamps of it.
        parameters:
          mesh: Mesh
          shape: Grid
          offsets: {type: list<ChipPosition>, summary: The top-left chip of each stamp.}
          order: {type: MeshOrder, default: row_major}
        checks:
          - require: len(offsets) >= 1
            message: a submesh needs an offset
          - require: >-
              all(0 <= at.row and at.row <= mesh.shape.rows - shape.rows
                  and 0 <= at.column and at.column <= mesh.shape.columns - shape.columns
                  for at in offsets)
            message: >-
              a {shape.rows}x{shape.columns} submesh does not fit the
              {mesh.shape.rows}x{mesh.shape.columns} mesh at its offset
          - require: >-
              all(all(max(offsets[i].row - offsets[j].row, offsets[j].row - offsets[i].row)
                      >= shape.rows
                      or max(offsets[i].column - offsets[j].column,
                             offsets[j].column - offsets[i].column) >= shape.columns
                      for j in range(i))
                  for i in range(len(offsets)))
            message: stamps cannot overlap
          - require: order != MeshOrder.Ring or has_ring(shape)
            message: >-
              no ring passes through all of {shape.rows}x{shape.columns} chips; use the line order

      ChipGroups:
        summary: >-
          Splits a device's chips into groups of one size. The chips, stamp by stamp and row by row,
          fill the shape `mesh`; a shape of one axis takes them in the submesh's order.
        parameters:
          mesh: {type: list<int>, summary: The sizes of the program's mesh axes.}
          axes:
            type: list<int>
            summary: The axes along which a group's members differ. The first counts slowest.
        checks:
          - require: all(1 <= size and size <= 1024 for size in mesh) and prod(mesh) <= 1024
            message: "a mesh has from 1 to 1024 chips, so its shape cannot be {mesh}"
          - require: >-
              all(0 <= axes[i] and axes[i] < len(mesh) and axes[i] not in axes[:i]
                  for i in range(len(axes)))
            message: "{axes} are not different axes of a mesh of shape {mesh}"

      Routing:
        summary: What the user forces on a collective. The rest follows from the links that exist.
        parameters:
          topology: optional<Topology>
          links: {type: optional<int>, summary: How many of the links between neighbours to use.}
        checks:
          - require: links is None or links >= 1
            message: a collective needs at least one link

      MemoryPlan:
        summary: How much of each bank a program touches. The emulator maps no more than this.
        parameters:
          weight_bytes: {type: int, summary: Weights fill each DRAM bank from 0 up to here.}
          dram_bytes: {type: int, summary: The end of the highest buffer in each DRAM bank.}
          l1_tensor_bytes: {type: int, summary: How far tensors reach down from the top of L1.}
          l1_peak_bytes: {type: int, summary: The most that tensors and working buffers take at once.}
          state_bytes: {type: int, default: 0, summary: State follows the weights in each DRAM bank.}
        checks:
          - require: >-
              0 <= weight_bytes and 0 <= state_bytes and weight_bytes + state_bytes <= dram_bytes
              and l1_tensor_bytes >= 0 and l1_peak_bytes >= 0
            message: sizes cannot be negative, and weights and state must lie within the DRAM in use

      Window:
        summary: A kernel that slides over an image whose pixels are flattened into one dimension.
        parameters:
          image: {type: list<int>, summary: The spatial sizes of the input.}
          kernel: list<int>
          strides: list<int>
          dilations: {type: list<int>, summary: The distance between the kernel's taps.}
          pad_before: {type: list<int>, summary: Negative padding crops.}
          pad_after: list<int>
          image_dilations:
            type: list<int>
            summary: The distance between pixels; above 1 in a transposed convolution.
        checks:
          - require: >-
              all(len(sizes) == len(image)
                  for sizes in [kernel, strides, dilations, pad_before, pad_after, image_dilations])
            message: "every list of a window needs {len(image)} entries, one per spatial dimension"
          - require: >-
              all(size >= 0 for size in image)
              and all(size >= 1 for size in kernel + strides + dilations + image_dilations)
            message: kernel sizes, strides and dilations must be positive, and no image size negative

      HeadColumns:
        summary: Where the heads of one operand stand. Head i starts at column `first + i * stride`.
        parameters:
          first: {type: int, default: 0}
          stride: int
        checks:
          - require: first >= 0 and stride >= 0
            message: the first column and the stride cannot be negative

      Heads:
        summary: The heads of an attention that stand side by side in each row, as projections give them.
        parameters:
          count: {type: int, summary: The heads of the queries and of the result.}
          group: {type: int, default: 1, summary: How many neighbours share their keys and values.}
          size: {type: int, summary: The columns of one head of the queries or keys.}
          query: HeadColumns
          key: HeadColumns
          value: HeadColumns
        checks:
          - require: min([count, group, size]) >= 1 and count % group == 0
            message: "{count} heads of size {size} do not make groups of {group}"

      Band:
        summary: A mask under which query i sees the keys from `i - behind` to `i + ahead`.
        parameters:
          queries: {type: int, summary: How many there are. A piece of them would need another band.}
          behind: int
          ahead: int
          fill: {type: float, default: -.inf, summary: The score of every other key.}
          adds:
            type: bool
            default: false
            summary: >-
              Whether `fill` is added to those scores instead. Then `adjust` must never fall as a
              score rises.
          comes_first: {type: bool, default: false, summary: Whether it applies before `adjust`.}
        checks:
          - require: all(-2147483648 < reach and reach < 2147483648 for reach in [behind, ahead])
            message: a band reaches less than 2^31 keys each way

      Step:
        summary: One element-wise op of a chain.
        parameters:
          function: {type: string, summary: The name of the op.}
          arguments:
            type: list<int>
            summary: >-
              The op's operands and then its float attributes, as positions among the chain's inputs,
              constants and earlier steps, in that order.

      Chain:
        summary: >-
          Element-wise ops that run on a tile while it is in registers, in f32. Inputs are converted
          as they are read. The result is the last step, or the first input if there is no step.
        parameters:
          inputs: {type: int, default: 1}
          constants: {type: list<float>, default: []}
          steps: {type: list<Step>, default: []}
        checks:
          - require: inputs >= 1
            message: a chain needs at least one input
          - require: >-
              all(all(0 <= a and a < inputs + len(constants) + i for a in steps[i].arguments)
                  for i in range(len(steps)))
            message: a step can use only inputs, constants and earlier steps

    # ---------------------------------------------------------------------------------------------
    families:
      unary:
        summary: A function of each element.
        traits: [pure, elementwise]
        layouts: any_device
        types: {T: number}
        operands:
          x: {element: T, shape: [...]}
        results:
          result: {element: T, shape: [...]}

      unary_float:
        extends: unary
        types: {T: float}

      binary:
        summary: A function of each pair of elements, with NumPy's broadcasting.
        traits: [pure, elementwise]
        layouts: any_device
        types: {T: number}
        operands:
          x: {element: T, shape: [...]}
          y: {element: T, shape: [...]}
        results:
          result: {element: T, shape: [...]}

      bitwise:
        extends: binary
        types: {T: integer}

      logical:
        extends: binary
        types: {T: bool}

      comparison:
        extends: binary
        types: {T: any}
        results:
          result: {element: bool, shape: [...]}

      movement:
        summary: Puts the input's elements in new places without changing them.
        traits: [pure]
        layouts: any_device
        types: {T: any}
        operands:
          input: {element: T}

      test:
        summary: Has the host read one truth value, which is that of the first chip.
        traits: [compile_time]
        layouts: [host, row_major]
        operands:
          condition: {element: bool, rank: 0}

      collective:
        summary: Exchanges a tensor among the chips of each group, from neighbour to neighbour.
        rule: collectives.Collective
        traits: [pure]
        layouts: any_device
        types: {T: any}
        operands:
          input: {element: T}
        results:
          result: {element: T, shape: input.shape}

      along_rows:
        summary: A function of each whole row.
        traits: [pure]
        layouts: any_device
        types: {T: float}
        factors: {n: whole}
        operands:
          input: {element: T, shape: [..., n]}
        results:
          result: {element: T, shape: [..., n]}

      normalisation:
        extends: along_rows
        operands:
          scale: {element: T, shape: [n], optional: true}
          bias: {element: T, shape: [n], optional: true}
        attributes:
          epsilon: float

    # ---------------------------------------------------------------------------------------------
    ops:
      # Values known at compile time. Ops on these alone form a recipe, which is evaluated only when
      # the weights are written.

      constant:
        summary: A small tensor, spelled out in row-major order. A single value fills any shape.
        rule: memory.Constant
        traits: [pure, compile_time]
        attributes:
          shape: list<int>
          element: element_type
          reals: {type: list<float>, default: []}
          integers:
            type: list<int>
            default: []
            summary: >-
              Also bools, and the bits of floats that no real spells, such as NaNs with payloads.
              u64 is in two's complement.
        results:
          result: {element: element, shape: shape}
        checks:
          - require: len(reals) + len(integers) in [1, prod(shape)]
            message: "a constant of shape {shape} needs one value or {prod(shape)}"
          - require: len(reals) == 0 or (is_float(element) and len(integers) == 0)
            message: only floats go in reals, and then there are no integers

      parameter:
        summary: A large tensor that stays in its file, little-endian and row-major.
        traits: [pure, compile_time]
        attributes:
          shape: list<int>
          element: element_type
          file: string
          offset: {type: int, default: 0}
        results:
          result: {element: element, shape: shape}
        checks:
          - require: offset >= 0
            message: "the offset cannot be negative, but it is {offset}"

      weight:
        summary: Places the value of a recipe in the DRAM images of the weight file.
        rule: memory.Weight
        traits: [pure, compile_time]
        types: {T: any}
        operands:
          recipe: {element: T, shape: [...]}
        results:
          result:
            element: T
            shape: [...]
            layouts: [dram, tile, row_major, interleaved, width_sharded, data_tiled]

      # Memory

      to_layout:
        summary: Copies a tensor into any other layout, also to and from the host.
        rule: memory.Conversion
        family: movement
        layouts: anywhere
        operands:
          input: {element: T, shape: [...]}
        results:
          result: {element: T, shape: [...]}

      to_memory_config:
        summary: Moves a tensor's pages to another memory or sharding and leaves their bytes alone.
        rule: memory.Conversion
        family: movement
        layouts: anywhere
        operands:
          input: {element: T, shape: [...]}
        results:
          result: {element: T, shape: [...]}
        checks:
          - require: >-
              input.layout is None or result.layout is None
              or (input.layout.page == result.layout.page
                  and input.layout.format == result.layout.format
                  and input.layout.collapse == result.layout.collapse)
            message: the page layout, format and collapse must stay as they are; use to_layout

      view:
        summary: Gives a buffer a second shape. Nothing moves, and the buffer is freed only once.
        rule: memory.Alias
        family: movement
        traits: [view]
        attributes:
          shape: list<int>
        results:
          result: {element: T, shape: shape}
        checks:
          - &keeps_elements
            require: prod(shape) == prod(input.shape)
            message: "{input.shape} and {shape} hold different numbers of elements"
          - require: input.layout == result.layout
            message: a view keeps the layout of its input
          - require: input.layout is None or same_storage(input.shape, shape, input.layout)
            message: "{input.shape} and {shape} are padded differently; use reshape"

      deallocate:
        summary: Frees a tensor's buffer, and with it every view of that buffer.
        effects: [free]
        layouts: anywhere
        operands:
          input: {}

      # State and control flow. Regions take no arguments and give no results: what they read from
      # outside and what they hand on goes through variables.

      state:
        summary: >-
          A variable that stays in DRAM between calls, and starts as zeros. `shape` is that of one
          chip's part, and mesh axis `groups.axes[i]` splits dimension `dims[i]` of the whole.
        rule: memory.State
        traits: [compile_time]
        effects: [allocate, write]
        layouts: [dram, tile, row_major, interleaved]
        attributes:
          symbol: string
          shape: list<int>
          element: element_type
          output: {type: string, default: "", summary: The model's output that overwrites it.}
          groups: optional<ChipGroups>
          dims: {type: list<int>, default: []}
          whole:
            type: list<int>
            default: []
            summary: The whole shape, if a split does not divide it. Copies of its start fill it up.
        results:
          result: {element: element, shape: shape}
        checks:
          - require: >-
              len(dims) == (0 if groups is None else len(groups.axes))
              and all(0 <= dim and dim < len(shape) for dim in dims)
            message: "each mesh axis needs a dimension of {shape}, not {dims}"

      variable:
        summary: A tensor that `store` can change, which starts as a copy of its operand.
        rule: memory.Variable
        effects: [read, allocate]
        overwrites: initial
        layouts: any_device
        types: {T: any}
        operands:
          initial: {element: T, shape: [...]}
        results:
          result: {element: T, shape: [...]}

      load:
        summary: The value that a variable has at this point. Nothing moves.
        rule: memory.Variable
        traits: [view, compile_time]
        effects: [read]
        layouts: any_device
        types: {T: any}
        operands:
          variable: {element: T, shape: [...]}
        results:
          result: {element: T, shape: [...]}
        checks:
          - require: variable.layout == result.layout
            message: a load keeps the layout of its variable

      store:
        summary: Gives a variable another value. The result is the variable's own buffer.
        rule: memory.Store
        effects: [read, write]
        overwrites: variable
        layouts: any_device
        types: {T: any}
        operands:
          variable: {element: T, shape: [...]}
          value: {element: T, shape: [...]}
        results:
          result: {element: T, shape: [...]}
        checks:
          - require: value.shape == variable.shape
            message: "a variable of shape {variable.shape} cannot take a value of {value.shape}"
          - require: variable.layout == result.layout
            message: a store keeps the layout of its variable

      for:
        summary: Runs its block a fixed number of times.
        traits: [compile_time]
        region: []
        attributes:
          trips: int
        checks:
          - require: trips >= 1
            message: "a loop makes at least one trip, not {trips}"

      while:
        summary: >-
          Runs its block, and again as long as the block's `condition` holds. A loop that may make no
          trip at all stands inside an `if`.
        traits: [compile_time]
        region: []
        attributes:
          assumed_trips: {type: int, default: 1, summary: What a dry run and the planners take.}
        checks:
          - require: assumed_trips >= 1
            message: "a loop makes at least one trip, not {assumed_trips}"

      condition:
        summary: Tells the `while` around it whether to make another trip.
        family: test

      if:
        summary: Runs its block if the condition holds.
        family: test
        region: []
        attributes:
          assumed: {type: bool, default: true, summary: What a dry run takes.}

      # Data movement

      reshape:
        summary: The same elements in the same row-major order, under another shape.
        rule: movement.Reshape
        family: movement
        attributes:
          shape: list<int>
        results:
          result: {element: T, shape: shape}
        checks:
          - *keeps_elements

      transpose:
        summary: Dimension i of the result is dimension `permutation[i]` of the input.
        rule: movement.Transpose
        family: movement
        attributes:
          permutation: list<int>
        results:
          result: {element: T, shape: "[input.shape[axis] for axis in permutation]"}
        checks:
          - require: sorted(permutation) == range(input.rank)
            message: "{permutation} is not a permutation of the input's {input.rank} dimensions"

      slice:
        summary: Takes `shape[i]` elements along each dimension, from a start and in steps.
        rule: movement.Slice
        family: movement
        attributes:
          starts: list<int>
          steps: {type: list<int>, summary: A negative step walks backwards.}
          shape: list<int>
        results:
          result: {element: T, shape: shape}
        checks:
          - require: all(len(sizes) == input.rank for sizes in [starts, steps, shape])
            message: "starts, steps and shape each need {input.rank} entries"
          - require: >-
              all(shape[i] == 0
                  or all(0 <= at and at < input.shape[i]
                         for at in [starts[i], starts[i] + (shape[i] - 1) * steps[i]])
                  for i in range(input.rank))
            message: "the slice reaches outside the input's shape {input.shape}"

      broadcast:
        summary: Stretches a tensor to a shape by NumPy's rules.
        rule: movement.Broadcast
        family: movement
        attributes:
          shape: list<int>
        results:
          result: {element: T, shape: shape}
        checks:
          - require: broadcasts_to(input.shape, shape)
            message: "{input.shape} does not broadcast to {shape}"

      rearrange:
        summary: >-
          Several reshapes, transposes, slices and broadcasts in one pass. Counting through `sizes`
          gives the result's elements in order, and `strides` and `offset` give each one's position
          among the input's elements.
        rule: movement.Rearrange
        family: movement
        attributes:
          shape: list<int>
          sizes: list<int>
          strides: list<int>
          offset: {type: int, default: 0}
        results:
          result: {element: T, shape: shape}
        checks:
          - require: len(sizes) == len(strides) and all(size >= 0 for size in sizes)
            message: every size needs a stride, and none can be negative
          - require: prod(sizes) == prod(shape)
            message: "{sizes} and {shape} hold different numbers of elements"
          - require: >-
              prod(sizes) == 0
              or (offset + sum(min(0, (sizes[i] - 1) * strides[i]) for i in range(len(sizes))) >= 0
                  and offset + sum(max(0, (sizes[i] - 1) * strides[i]) for i in range(len(sizes)))
                  < prod(input.shape))
            message: "the strides reach outside the input's {prod(input.shape)} elements"

      concat:
        summary: Joins tensors along one dimension.
        rule: movement.Concat
        traits: [pure]
        layouts: any_device
        types: {T: any}
        operands:
          inputs: {element: T, variadic: true}
        attributes:
          axis: int
        results:
          result:
            element: T
            shape: with_size(inputs[0].shape, axis, sum(piece.shape[axis] for piece in inputs))
        checks:
          - require: len(inputs) >= 1
            message: there is nothing to join
          - require: all(0 <= axis and axis < piece.rank for piece in inputs)
            message: "axis {axis} is not a dimension of every input"
          - require: >-
              all(with_size(piece.shape, axis, 0) == with_size(inputs[0].shape, axis, 0)
                  for piece in inputs)
            message: "the inputs may differ only along axis {axis}"

      gather:
        summary: >-
          Picks slices along one dimension, as `numpy.take` does. A negative index counts from the
          end, and one out of range is an error.
        rule: indexing.Gather
        family: movement
        operands:
          indices: {element: integer}
        attributes:
          axis: int
        results:
          result: {element: T, shape: "input.shape[:axis] + indices.shape + input.shape[axis + 1:]"}
        checks:
          - &axis_exists
            require: 0 <= axis and axis < input.rank
            message: "axis {axis} is not a dimension of {input.shape}"

      scatter:
        summary: >-
          A copy of the input in which each slice that `gather` would pick is replaced by, or combined
          with, that of `updates`, in the order of the indices. They follow the rules of `gather`.
        rule: indexing.Scatter
        family: movement
        overwrites: input
        operands:
          indices: {element: integer}
          updates: {element: T}
        attributes:
          combine: optional<ReduceKind>
          axis: {type: int, default: 0}
          span: {type: int, default: 1, summary: "How many dimensions, from `axis` on, count as one."}
          batched:
            type: bool
            default: false
            summary: Whether the indices start with the dimensions before `axis`, and differ along them.
          drops: {type: bool, default: false, summary: Whether an index out of range is skipped.}
        results:
          result: {element: T, shape: input.shape}
        checks:
          - require: 0 <= axis and axis < input.rank and 1 <= span and span <= input.rank - axis
            message: "{input.shape} has no {span} dimensions from axis {axis} on"
          - require: not batched or indices.shape[:axis] == input.shape[:axis]
            message: "batched indices start with {input.shape[:axis]}, but have {indices.shape}"
          - require: >-
              updates.shape
              == input.shape[:0 if batched else axis] + indices.shape + input.shape[axis + span:]
            message: "updates of shape {updates.shape} do not hold one slice for each index"
          - require: combine is None or combine != ReduceKind.Mean
            message: updates cannot be averaged; sum them and divide

      update_slice:
        summary: >-
          A copy of the input with `update` written into it from `starts` on. Each start is clamped,
          so that the update fits.
        rule: update_slice.UpdateSlice
        family: movement
        overwrites: input
        operands:
          update: {element: T}
          starts: {element: integer, rank: 1}
        results:
          result: {element: T, shape: input.shape}
        checks:
          - require: update.rank == input.rank and starts.shape == [input.rank]
            message: "the update and the starts each need one entry for each of {input.shape}"
          - require: all(update.shape[i] <= input.shape[i] for i in range(input.rank))
            message: "an update of shape {update.shape} does not fit into {input.shape}"

      # Contractions

      matmul:
        summary: >-
          Matrix product with broadcast batch dimensions. The bias starts the sum. The epilogue then
          runs on it as input 0, with `extras` as further inputs.
        rule: matmul.Matmul
        traits: [pure]
        layouts: any_device_tile
        types: {T: number}
        factors: {m: parallel, n: parallel, k: reduction}
        flops: 2
        operands:
          a: {element: T, shape: [..., m, k]}
          b: {element: T, shape: [..., k, n], layouts: [any_device_tile, data_tiled]}
          bias: {element: T, shape: [n], optional: true}
          extras: {variadic: true}
        attributes:
          epilogue: {type: Chain, default: {}}
          fidelity: {type: MathFidelity, default: exact}
        results:
          result: {element: T, shape: [..., m, n]}
        checks:
          - &epilogue_gets_extras
            require: epilogue.inputs == 1 + len(extras)
            message: "the epilogue takes {epilogue.inputs} inputs, but gets {1 + len(extras)}"
          - &epilogue_runs_in_f32
            require: len(epilogue.steps) == 0 or result.element == ElementType.f32
            message: "an epilogue runs in f32, not {result.element}"
          - &extras_broadcast
            require: all(broadcasts_to(extra.shape, result.shape) for extra in extras)
            message: "every extra must broadcast to the result's shape {result.shape}"

      expert_matmul:
        summary: >-
          Multiplies each row by the matrices of the experts that it chose, and reads no others. Row
          `r * top_k + j` of the result is for `indices[r, j]`. With `shares`, row r is instead the
          weighted sum of those. An index out of range is an error.
        rule: experts.ExpertMatmul
        traits: [pure]
        layouts: any_device_tile
        types: {T: float}
        operands:
          a: {element: T, rank: 2, summary: "A row for each row of `indices`, or for each index."}
          b:
            element: T
            rank: 3
            layouts: [any_device_tile, data_tiled]
            summary: "[experts, k, n]"
          indices: {element: integer, rank: 2, summary: "[rows, top_k]"}
          shares: {element: T, rank: 2, optional: true, summary: One for each index.}
          first:
            element: i64
            optional: true
            summary: The number of the first expert in `b`, if that holds only some. The others give 0.
        attributes:
          experts: {type: optional<int>, summary: "How many experts there are, given with `first`."}
          fidelity: {type: MathFidelity, default: exact}
        results:
          result:
            element: T
            shape: "[prod(indices.shape) if shares is None else indices.shape[0], b.shape[2]]"
        flops: 2 * prod(indices.shape) * b.shape[1] * b.shape[2]
        checks:
          - require: b.shape[0] >= 1 and indices.shape[1] >= 1
            message: there must be an expert, and each row must choose one
          - require: a.shape[0] in [indices.shape[0], prod(indices.shape)] and a.shape[1] == b.shape[1]
            message: >-
              a must have {indices.shape[0]} or {prod(indices.shape)} rows of {b.shape[1]} values,
              but is {a.shape}
          - require: shares is None or shares.shape == indices.shape
            message: "the shares must have the shape of the indices, {indices.shape}"
          - require: >-
              experts is None if first is None
              else experts is not None and experts >= 1 and prod(first.shape) == 1
            message: "`first` is one number, and goes with a positive number of `experts`"

      conv:
        summary: >-
          Convolution in any number of spatial dimensions. The input is [images, pixels, channels].
          Row `tap * (channels / groups) + c` of the weight multiplies channel c of the output's group
          at that tap. Bias and epilogue are as in `matmul`.
        rule: conv.Conv
        traits: [pure]
        layouts: any_device_tile
        types: {T: number}
        operands:
          input: {element: T, rank: 3}
          weight: {element: T, rank: 2, layouts: [any_device_tile, data_tiled]}
          bias: {element: T, rank: 1, optional: true}
          extras: {variadic: true}
        attributes:
          window: Window
          groups: {type: int, default: 1}
          epilogue: {type: Chain, default: {}}
          fidelity: {type: MathFidelity, default: exact}
        results:
          result:
            element: T
            shape: "[input.shape[0], prod(window_positions(window)), weight.shape[1]]"
        flops: 2 * prod(result.shape) * weight.shape[0]
        checks:
          - &pixels_match_window
            require: input.shape[1] == prod(window.image)
            message: "the input has {input.shape[1]} pixels, but the window's image is {window.image}"
          - &groups_divide_channels
            require: groups >= 1 and input.shape[2] % groups == 0 and weight.shape[1] % groups == 0
            message: "{groups} groups do not divide the input and output channels"
          - &weight_has_all_taps
            require: weight.shape[0] == prod(window.kernel) * (input.shape[2] // groups)
            message: "the weight needs {prod(window.kernel) * (input.shape[2] // groups)} rows"
          - require: bias is None or bias.shape == [weight.shape[1]]
            message: "the bias needs {weight.shape[1]} values, one per output channel"
          - *epilogue_gets_extras
          - *epilogue_runs_in_f32
          - *extras_broadcast

      quantised_matmul:
        summary: >-
          Matrix product of bytes, which sum exactly in i32. The epilogue runs on the sums in f32, as
          in `matmul`, and applies zero points and scales. An i16 must be the difference of two bytes.
        rule: quantised.Matmul
        traits: [pure]
        layouts: any_device_tile
        types: {A: [i8, u8, i16], B: [i8, u8, i16]}
        factors: {m: parallel, n: parallel, k: reduction}
        flops: 2
        operands:
          a: {element: A, shape: [..., m, k]}
          b: {element: B, shape: [..., k, n], layouts: [any_device_tile, data_tiled]}
          extras: {variadic: true}
        attributes:
          epilogue: {type: Chain, default: {}}
          element: {type: element_type, default: i32}
        results:
          result: {element: element, shape: [..., m, n]}
        checks:
          - &gives_sums
            require: len(epilogue.steps) > 0 or element == ElementType.i32
            message: "without an epilogue the result is i32, not {element}"
          - *epilogue_gets_extras
          - *extras_broadcast

      quantised_conv:
        summary: A `conv` of bytes, with the sums and the epilogue of `quantised_matmul`.
        rule: quantised.Conv
        traits: [pure]
        layouts: any_device_tile
        types: {A: [i8, u8, i16], B: [i8, u8, i16]}
        operands:
          input: {element: A, rank: 3}
          weight: {element: B, rank: 2, layouts: [any_device_tile, data_tiled]}
          extras: {variadic: true}
        attributes:
          window: Window
          groups: {type: int, default: 1}
          epilogue: {type: Chain, default: {}}
          element: {type: element_type, default: i32}
        results:
          result:
            element: element
            shape: "[input.shape[0], prod(window_positions(window)), weight.shape[1]]"
        flops: 2 * prod(result.shape) * weight.shape[0]
        checks:
          - *pixels_match_window
          - *groups_divide_channels
          - *weight_has_all_taps
          - require: >-
              weight.shape[0] <= most_depthwise_taps()
              or not is_depthwise(groups, input.shape[2], weight.shape[1])
            message: "the vector unit sums at most {most_depthwise_taps()} taps exactly; use conv"
          - *gives_sums
          - *epilogue_gets_extras
          - *extras_broadcast

      attention:
        summary: >-
          `softmax(adjust(scale * query * key^T)) * value`, a block of keys at a time, so that the
          scores are never stored. They are input 0 of `adjust`, and the masks follow in order.
          Without `heads`, each matrix is one head.
        rule: attention.Attention
        traits: [pure]
        layouts: any_device_tile
        types: {T: [f16, bf16, f32]}
        factors: {m: parallel, n: whole, d: whole, e: whole, f: whole, h: whole}
        operands:
          query: {element: T, shape: [..., m, d]}
          key: {element: T, shape: [..., n, e]}
          value: {element: T, shape: [..., n, f]}
          masks: {shape: [..., m, n], variadic: true}
          key_masks: {shape: [..., 1, n], variadic: true}
          query_masks: {shape: [..., m, 1], variadic: true}
          head_masks: {shape: [..., h, m, n], variadic: true, summary: A matrix for each of `heads`.}
        attributes:
          width: {type: int, summary: "The result's columns: those of a head's values, for each head."}
          scale: {type: float, default: 1.0}
          adjust: {type: Chain, default: {}}
          guard: {type: NanGuard, default: no_rows}
          heads: optional<Heads>
          band: optional<Band>
          fidelity: {type: MathFidelity, default: exact}
        results:
          result: {element: T, shape: [..., m, width]}
        flops: >-
          2 * prod(result.shape[:-1]) * n * (width + (d if heads is None else heads.count * heads.size))
        checks:
          - require: min([n, d, width]) >= 1
            message: attention needs at least one key, and one column in each head
          - require: >-
              adjust.inputs == 1 + len(masks) + len(key_masks) + len(query_masks) + len(head_masks)
            message: "`adjust` takes {adjust.inputs} inputs, but gets the scores and then each mask"
          - require: heads is not None or (d == e and width == f)
            message: "queries and keys have {d} and {e} columns, and values and result {f} and {width}"
          - require: >-
              heads is None
              or (width % heads.count == 0
                  and heads.query.first + (heads.count - 1) * heads.query.stride + heads.size <= d
                  and heads.key.first + (heads.count // heads.group - 1) * heads.key.stride
                    + heads.size <= e
                  and heads.value.first + (heads.count // heads.group - 1) * heads.value.stride
                    + width // heads.count <= f)
            message: "the heads do not fit rows of {d}, {e}, {f} and {width} columns"
          - require: all(heads is not None and mask.shape[-3] == heads.count for mask in head_masks)
            message: a head mask needs one matrix for each of `heads`
          - require: band is None or band.queries == m
            message: "the band is for another number of queries than {m}"

      cache_update:
        summary: >-
          A copy of a key or value cache with new tokens written into it. With T rows for each
          sequence, row `s * T + t` goes to `cache[users[s], :, positions[s] + t, :]`. Rows beyond the
          capacity are dropped, a sequence with a negative position is skipped, and a later sequence
          wins over an earlier one.
        rule: caches.CacheUpdate
        traits: [pure]
        layouts: any_device_tile
        overwrites: cache
        factors: {b: whole, h: parallel, c: whole, d: whole, m: whole, n: whole, s: whole}
        operands:
          cache: {element: f32, shape: [b, h, c, d], summary: "By user, head and position."}
          rows: {element: f32, shape: [m, n], layouts: any_device, summary: Heads side by side.}
          users: {element: i32, shape: [s], layouts: any_device}
          positions: {element: i32, shape: [s], layouts: any_device}
        results:
          result: {element: f32, shape: [b, h, c, d]}
        checks:
          - require: min([b, h, c, d, m, s]) >= 1
            message: a cache and its new rows cannot be empty
          - require: m % s == 0 and n == h * d
            message: "rows of {rows.shape} are not {s} sequences with {h} heads of size {d}"

      cached_attention:
        summary: >-
          Causal attention over caches. With T rows for each sequence, row `s * T + t` stands at
          `positions[s] + t`, or at the cache's last place if that is less, and sees the keys of
          `users[s]` up to there. Nothing else in the caches has any effect. A sequence with a negative
          position gives zeros. Neighbouring heads of the queries share a head of the caches.
        rule: caches.CachedAttention
        traits: [pure]
        layouts: any_device_tile
        factors: {b: whole, h: whole, c: whole, d: whole, m: whole, n: whole, s: whole}
        operands:
          query: {element: f32, shape: [m, n], layouts: any_device, summary: Heads side by side.}
          keys: {element: f32, shape: [b, h, c, d], summary: "By user, head and position."}
          values: {element: f32, shape: [b, h, c, d]}
          users: {element: i32, shape: [s], layouts: any_device}
          positions: {element: i32, shape: [s], layouts: any_device}
        attributes:
          scale: {type: float, default: 1.0}
          soft_cap:
            type: float
            default: 0.0
            summary: Unless it is 0, a scaled score becomes `soft_cap * tanh(score / soft_cap)`.
          window: {type: int, default: 0, summary: "Unless it is 0, the most keys that a row sees."}
          fidelity: {type: MathFidelity, default: exact}
          assumed_position:
            type: int
            default: 0
            summary: What a dry run and the planners take for each of `positions`.
        results:
          result: {element: f32, shape: [m, n]}
        flops: 4 * m * n * min([c, assumed_position + m // s, window if window > 0 else c])
        checks:
          - require: min([b, h, c, d, m, n, s]) >= 1
            message: the queries and the caches cannot be empty
          - require: m % s == 0 and n % (h * d) == 0
            message: "queries of {query.shape} are not {s} sequences for {h} heads of size {d}"
          - require: soft_cap >= 0.0 and window >= 0 and assumed_position >= 0
            message: the soft cap, the window and the assumed position cannot be negative

      rotary:
        summary: >-
          Rotary position embedding of each head of h columns: `x * cosines + y * sines`, where y is x
          with its halves swapped. The sines carry the sign.
        rule: attention.Rotary
        traits: [pure]
        layouts: any_device
        factors: {m: parallel, n: whole, h: whole}
        operands:
          input: {element: f32, shape: [..., m, n]}
          cosines: {element: f32, shape: [..., m, h]}
          sines: {element: f32, shape: [..., m, h]}
        results:
          result: {element: f32, shape: [..., m, n]}
        flops: 3 * prod(result.shape)
        checks:
          - require: h >= 2 and h % 2 == 0 and n % h == 0
            message: "a head's size must be even and divide the row of {n}, but it is {h}"

      # Reductions

      pool:
        summary: >-
          Combines the pixels under a sliding window, channel by channel. The input is [images, pixels,
          channels]. Padding takes no part, so a mean divides by the number of real pixels.
        rule: conv.Pool
        traits: [pure]
        layouts: any_device
        types: {T: number}
        operands:
          input: {element: T, rank: 3}
        attributes:
          kind: ReduceKind
          window: Window
        results:
          result:
            element: T
            shape: "[input.shape[0], prod(window_positions(window)), input.shape[2]]"
        flops: prod(result.shape) * prod(window.kernel)
        checks:
          - *pixels_match_window

      reduce:
        summary: Combines the values along one dimension, which stays with size 1.
        rule: reductions.Reduce
        traits: [pure]
        layouts: any_device
        types: {T: number}
        operands:
          input: {element: T}
        attributes:
          kind: ReduceKind
          axis: int
        results:
          result: {element: T, shape: "with_size(input.shape, axis, 1)"}
        flops: prod(input.shape)
        checks:
          - *axis_exists

      arg_reduce:
        summary: >-
          Where the largest or smallest value stands along one dimension, which stays with size 1.
          NaN wins either way, and the two zeros are equal.
        rule: arg_reductions.ArgReduce
        traits: [pure]
        layouts: any_device
        types: {T: number}
        operands:
          input: {element: T}
        attributes:
          kind: ReduceKind
          axis: int
          last: {type: bool, default: false, summary: Whether a tie goes to the last and not the first.}
        results:
          result: {element: i64, shape: "with_size(input.shape, axis, 1)"}
        flops: prod(input.shape)
        checks:
          - *axis_exists
          - &kind_has_index
            require: kind in [ReduceKind.Max, ReduceKind.Min]
            message: "a {kind} stands at no index; use max or min"
          - require: input.shape[axis] >= 1
            message: "axis {axis} is empty"

      arg_keys:
        summary: >-
          What `arg_reduce` finds, as a key with the value's rank in its upper 32 bits and the index
          in the lower. Of several keys the smallest wins, or with `last` the largest.
        rule: arg_reductions.ArgKeys
        traits: [pure]
        layouts: any_device
        types: {T: [i8, i16, i32, u8, u16, u32, f16, bf16, f32]}
        operands:
          input: {element: T}
        attributes:
          kind: ReduceKind
          axis: int
          last: {type: bool, default: false}
          span:
            type: optional<int>
            summary: Gives a key for each run of so many positions, along a new first dimension.
        results:
          result:
            element: i64
            shape: >-
              with_size(input.shape, axis, 1) if span is None
              else [ceil_div(input.shape[axis], span)] + with_size(input.shape, axis, 1)
        flops: prod(input.shape)
        checks:
          - *axis_exists
          - *kind_has_index
          - require: 1 <= input.shape[axis] and input.shape[axis] < 2147483648
            message: "axis {axis} is empty, or too long for a key"
          - require: >-
              span is None
              or (span >= 1 and input.rank >= 2 and (axis < input.rank - 2 or span % 32 == 0))
            message: "a span of {span} does not cut the matrices of {input.shape} between tiles"

      scan:
        summary: Each element becomes the combination of itself and those before it in its row.
        rule: rows.Scan
        family: along_rows
        types: {T: number}
        attributes:
          kind: ReduceKind
        checks:
          - require: kind != ReduceKind.Mean
            message: there is no running mean; sum and divide

      top_k:
        summary: >-
          The k largest or smallest values of each row, best first, and where they stand. Equal values
          keep their order, and NaN counts as the largest. If L1 cannot hold k candidates, the row is
          read once for each batch of results.
        rule: rows.TopK
        traits: [pure]
        layouts: any_device
        types: {T: number}
        factors: {n: whole}
        operands:
          input: {element: T, shape: [..., n]}
        attributes:
          k: int
          largest: {type: bool, default: true}
        results:
          values: {element: T, shape: "input.shape[:-1] + [k]"}
          indices: {element: i64, shape: "input.shape[:-1] + [k]"}
        checks:
          - require: 0 <= k and k <= n
            message: "k is {k}, but a row has {n} values"

      softmax:
        summary: The exponentials of each row, scaled to sum to 1.
        rule: rows.Softmax
        family: along_rows
        flops: 5

      layer_norm:
        summary: Shifts and scales each row to mean 0 and variance 1, then applies scale and bias.
        rule: rows.LayerNorm
        family: normalisation
        flops: 7

      rms_norm:
        summary: Divides each row by its root mean square, then applies scale and bias.
        rule: rows.RmsNorm
        family: normalisation
        flops: 5

      # Meshes. Every chip runs the same program, and a tensor's type is that of one chip's part.

      sharding_hint:
        summary: >-
          Tells the partitioner that mesh axis i splits dimension `dims[i]` of a whole tensor. An axis
          with -1 splits none, or one of the `open` dimensions.
        rule: collectives.ShardingHint
        traits: [pure, compile_time]
        types: {T: any}
        operands:
          input: {element: T}
        attributes:
          mesh: list<int>
          dims: list<int>
          open: {type: list<int>, default: []}
        results:
          result: {element: T, shape: input.shape}
        checks:
          - require: len(dims) == len(mesh) and all(1 <= size and size <= 1024 for size in mesh)
            message: "a mesh of shape {mesh} needs from 1 to 1024 chips and a dimension for each axis"
          - require: all(-1 <= dim and dim < input.rank for dim in dims + open)
            message: "{dims} and {open} are not all dimensions of {input.shape}"

      mesh_shard:
        summary: >-
          Gives each member of a group its piece of a tensor, or joins the first group's pieces on
          the host. Mesh axis `groups.axes[i]` splits dimension `dims[i]`, and other axes replicate.
        rule: collectives.MeshShard
        family: movement
        layouts: [any_device, host]
        attributes:
          direction: MeshShardDirection
          groups: ChipGroups
          dims: list<int>
        results:
          result:
            element: T
            shape: >-
              [input.shape[i] // shard_counts(input.rank, groups, dims)[i]
               if direction == MeshShardDirection.FullToShard
               else input.shape[i] * shard_counts(input.rank, groups, dims)[i]
               for i in range(input.rank)]
        checks:
          - require: >-
              len(dims) == len(groups.axes) and all(0 <= dim and dim < input.rank for dim in dims)
            message: "each of the mesh axes {groups.axes} needs a dimension of {input.shape}, not {dims}"
          - require: >-
              direction == MeshShardDirection.ShardToFull
              or all(input.shape[dim] % shard_counts(input.rank, groups, dims)[dim] == 0
                     for dim in dims)
            message: >-
              {input.shape} does not divide into {shard_counts(input.rank, groups, dims)} pieces for
              the chips of a {groups.mesh} mesh; pad the tensor, or split it over fewer chips
          - require: >-
              result.layout is None
              or (result.layout.space == MemorySpace.Host)
              == (direction == MeshShardDirection.ShardToFull)
            message: shards lie on the device, and they are joined on the host
          - require: >-
              input.layout is None or input.layout.space != MemorySpace.Host
              or direction == MeshShardDirection.FullToShard
            message: the host holds no shards to join

      chip_index:
        summary: Each chip's position in its group.
        traits: [pure]
        layouts: any_device
        attributes:
          groups: ChipGroups
        results:
          result: {element: i32, shape: []}

      all_gather:
        summary: Every chip gets its group's tensors, joined along one dimension in their order.
        family: collective
        attributes:
          axis: int
          groups: ChipGroups
          routing: {type: Routing, default: {}}
        results:
          result:
            element: T
            shape: with_size(input.shape, axis, input.shape[axis] * group_size(groups))
        checks:
          - *axis_exists

      reduce_scatter:
        summary: Combines a group's tensors, and leaves member i with slice i of one dimension.
        family: collective
        attributes:
          kind: ReduceKind
          axis: int
          groups: ChipGroups
          routing: {type: Routing, default: {}}
        results:
          result:
            element: T
            shape: with_size(input.shape, axis, input.shape[axis] // group_size(groups))
        flops: prod(result.shape) * (group_size(groups) - 1)
        checks:
          - &no_mean_of_chips
            require: kind != ReduceKind.Mean
            message: chips cannot average; sum and divide
          - *axis_exists
          - require: input.shape[axis] % group_size(groups) == 0
            message: >-
              dimension {axis} of {input.shape} does not divide among {group_size(groups)} chips;
              pad it, or use all_reduce

      all_reduce:
        summary: Every chip gets the combination of its group's tensors.
        family: collective
        attributes:
          kind: ReduceKind
          groups: ChipGroups
          routing: {type: Routing, default: {}}
        flops: prod(input.shape) * (group_size(groups) - 1) // group_size(groups)
        checks:
          - *no_mean_of_chips

      all_to_all:
        summary: Member j gets slice j of every member's tensor, and joins them in their order.
        family: collective
        attributes:
          split_axis: int
          concat_axis: int
          groups: ChipGroups
          routing: {type: Routing, default: {}}
        results:
          result:
            element: T
            shape: >-
              [input.shape[i] * (group_size(groups) if i == concat_axis else 1)
               // (group_size(groups) if i == split_axis else 1) for i in range(input.rank)]
        checks:
          - require: all(0 <= axis and axis < input.rank for axis in [split_axis, concat_axis])
            message: "axes {split_axis} and {concat_axis} are not both dimensions of {input.shape}"
          - require: input.shape[split_axis] % group_size(groups) == 0
            message: >-
              dimension {split_axis} of {input.shape} does not divide among {group_size(groups)}
              chips; pad it

      collective_permute:
        summary: Member `sources[i]` of each group sends to `targets[i]`. The others get zeros.
        family: collective
        attributes:
          sources: list<int>
          targets: list<int>
          groups: ChipGroups
          routing: {type: Routing, default: {}}
        checks:
          - require: len(sources) == len(targets)
            message: "the chips {sources} need one target each, not {targets}"
          - require: all(0 <= chip and chip < group_size(groups) for chip in sources + targets)
            message: "the chips {sources} and {targets} are not all in a group of {group_size(groups)}"
          - require: >-
              all(sources[i] not in sources[:i] and targets[i] not in targets[:i]
                  for i in range(len(sources)))
            message: "a chip sends and receives at most once, but {sources} send to {targets}"

      collective_broadcast:
        summary: Every chip gets the tensor of one member of its group.
        family: collective
        attributes:
          source: {type: int, default: 0}
          groups: ChipGroups
          routing: {type: Routing, default: {}}
        checks:
          - require: 0 <= source and source < group_size(groups)
            message: "there is no chip {source} in a group of {group_size(groups)}"

      # Element-wise

      cast:
        summary: >-
          Converts each element. Floats round to nearest even, or towards zero into integers. Integers
          wrap, and everything but zero is true.
        rule: elementwise.Cast
        traits: [pure]
        layouts: any_device
        operands:
          input: {shape: [...]}
        attributes:
          element: element_type
        results:
          result: {element: element, shape: [...]}

      bitcast:
        summary: Reads the bits of each element as another type of the same width.
        rule: elementwise.Bitcast
        traits: [pure, ill_conditioned]
        layouts: any_device
        operands:
          input: {element: number, shape: [...]}
        attributes:
          element: element_type
        results:
          result: {element: element, shape: [...]}
        checks:
          - require: element != ElementType.bool and byte_size(element) == byte_size(input.element)
            message: "{element} is not a number as wide as {input.element}; use cast"

      fused:
        summary: Runs a chain of element-wise ops in one pass over broadcast inputs.
        rule: elementwise.Fused
        traits: [pure]
        layouts: any_device
        operands:
          inputs: {shape: [...], variadic: true}
        attributes:
          chain: Chain
          element: {type: element_type, default: f32}
        results:
          result: {element: element, shape: [...]}
        flops: prod(result.shape) * len(chain.steps)
        checks:
          - &chain_gets_inputs
            require: chain.inputs == len(inputs)
            message: "the chain takes {chain.inputs} inputs, but gets {len(inputs)}"

      where:
        summary: Picks x where the condition holds and y elsewhere.
        traits: [pure, elementwise]
        layouts: any_device
        types: {T: any}
        operands:
          condition: {element: bool, shape: [...]}
          x: {element: T, shape: [...]}
          y: {element: T, shape: [...]}
        results:
          result: {element: T, shape: [...]}
        formula: x if condition else y

      neg: {family: unary, formula: -x}
      abs: {family: unary, formula: abs(x)}
      sign: {family: unary, formula: 1 if x > 0 else -1 if x < 0 else x}
      relu: {family: unary, formula: "max(x, 0)"}

      floor: {family: unary_float, traits: [ill_conditioned], formula: floor(x)}
      ceil: {family: unary_float, traits: [ill_conditioned], formula: ceil(x)}
      round:
        summary: Halves round to the even neighbour.
        family: unary_float
        traits: [ill_conditioned]
        formula: round(x)
      reciprocal: {family: unary_float, formula: 1 / x}
      sqrt: {family: unary_float, formula: sqrt(x)}
      rsqrt: {family: unary_float, formula: 1 / sqrt(x)}
      exp: {family: unary_float, formula: exp(x)}
      expm1: {family: unary_float, formula: expm1(x), summary: "exp(x) - 1, precise near 0."}
      log: {family: unary_float, formula: log(x)}
      log1p: {family: unary_float, formula: log1p(x), summary: "log(1 + x), precise near 0."}
      erf: {family: unary_float, formula: erf(x)}
      sin: {family: unary_float, traits: [ill_conditioned], formula: sin(x)}
      cos: {family: unary_float, traits: [ill_conditioned], formula: cos(x)}
      tan: {family: unary_float, traits: [ill_conditioned], formula: tan(x)}
      asin: {family: unary_float, formula: asin(x)}
      acos: {family: unary_float, formula: acos(x)}
      atan: {family: unary_float, formula: atan(x)}
      sinh: {family: unary_float, formula: sinh(x)}
      cosh: {family: unary_float, formula: cosh(x)}
      tanh: {family: unary_float, formula: tanh(x)}
      asinh: {family: unary_float, formula: asinh(x)}
      acosh: {family: unary_float, formula: acosh(x)}
      atanh: {family: unary_float, formula: atanh(x)}
      sigmoid: {family: unary_float, formula: 1 / (1 + exp(-x))}
      silu: {family: unary_float, formula: x / (1 + exp(-x))}
      softplus: {family: unary_float, formula: "max(x, 0) + log1p(exp(-abs(x)))"}
      gelu: {family: unary_float, formula: 0.5 * x * (1 + erf(0.7071067811865476 * x))}
      gelu_tanh:
        summary: GELU by its tanh approximation, written with the equivalent sigmoid.
        family: unary_float
        formula: x / (1 + exp(x * (-1.5957691216057308 - 0.07135481627260025 * x * x)))

      add: {family: binary, traits: [commutative], formula: x + y}
      sub: {family: binary, formula: x - y}
      mul: {family: binary, traits: [commutative], formula: x * y}
      div:
        summary: Integer quotients round towards zero, and an integer divided by 0 is 0.
        family: binary
        formula: x / y
      remainder:
        summary: Has the sign of x.
        family: binary
        traits: [ill_conditioned]
        formula: fmod(x, y)
      modulo:
        summary: The remainder that has the sign of y.
        family: binary
        traits: [ill_conditioned]
        formula: "fmod(x, y) + y if fmod(x, y) != 0 and (fmod(x, y) < 0) != (y < 0) else fmod(x, y)"
      pow: {family: binary, formula: "pow(x, y)"}
      maximum:
        summary: NaN wins, and +0 is above -0.
        family: binary
        traits: [commutative]
        formula: max(x, y)
      minimum:
        summary: NaN wins, and -0 is below +0.
        family: binary
        traits: [commutative]
        formula: min(x, y)
      atan2: {family: binary, types: {T: float}, formula: "atan2(x, y)"}

      equal: {family: comparison, traits: [commutative], formula: x == y}
      not_equal: {family: comparison, traits: [commutative], formula: x != y}
      less: {family: comparison, formula: x < y}
      less_equal: {family: comparison, formula: x <= y}

      logical_not: {family: unary, types: {T: bool}, formula: not x}
      logical_and: {family: logical, traits: [commutative], formula: x and y}
      logical_or: {family: logical, traits: [commutative], formula: x or y}

      bitwise_not: {family: unary, types: {T: integer}, formula: ~x}
      bitwise_and: {family: bitwise, traits: [commutative], formula: x & y}
      bitwise_or: {family: bitwise, traits: [commutative], formula: x | y}
      bitwise_xor: {family: bitwise, traits: [commutative], formula: x ^ y}
      shift_left: {family: bitwise, formula: x << y, summary: Bits shifted out are lost.}
      shift_right: {family: bitwise, formula: x >> y, summary: Signed values keep their sign.}

  # -------------------------------------------------------------------------------------------------
  array:
    summary: >-
      Designs for arrays of cores that pass objects through FIFOs, such as AMD's NPUs. The program
      calls a design with `launch`.
    runtime: true

    enums:
      FifoAccess:
        summary: What a core does with the objects of a FIFO.
        cases:
          Read: {value: 0, summary: Takes those that a DMA has filled.}
          Write: {value: 1, summary: Fills them for a DMA.}
          Scratch: {value: 2, summary: Keeps one for itself.}

      FifoPort:
        summary: A side of a FIFO.
        cases:
          Consume: {value: 0, summary: Acquires full objects and releases free ones.}
          Produce: {value: 1, summary: Acquires free objects and releases full ones.}

      ArrayOpcode:
        summary: What an instruction does. Each stands for the op of the same name.
        cases:
          Loop: {value: 0}
          End: {value: 1, summary: Closes the innermost loop.}
          Acquire: {value: 2}
          Release: {value: 3}
          Zero: {value: 4}
          Multiply: {value: 5}
          Apply: {value: 6}
          Dma: {value: 7}

    attributes:
      TilePosition:
        summary: A tile of an array. Row 0 has the shim tiles, row 1 the memory tiles, and the rest cores.
        parameters:
          column: int
          row: int

      TileLimits:
        summary: What one kind of tile has. Its DMA counts in words of 32 bits.
        parameters:
          memory_bytes: {type: int, summary: What FIFOs may take.}
          inputs: {type: int, summary: DMA channels that write to its memory from the streams.}
          outputs: {type: int, summary: DMA channels that read from it.}
          descriptors: {type: int, summary: Buffer descriptors.}
          descriptor_banks: {type: int, summary: Channel c has the descriptors of bank c mod this.}
          locks: int
          dimensions: {type: int, summary: The address dimensions of one descriptor.}
          size_bits: int
          stride_bits: int

      CoreArray:
        summary: An array target. Each column has a shim tile, a memory tile and some cores.
        parameters:
          chip: {type: Chip, summary: "The grid of cores, their intrinsics, the DRAM and the rates."}
          core: TileLimits
          memory: TileLimits
          shim: TileLimits
          queue_depth: {type: int, summary: The commands that wait at one channel of a shim tile.}
          largest_lock: {type: int, summary: How far a lock counts.}
        checks:
          - require: 1 <= queue_depth and queue_depth <= 1024
            message: a channel queues from 1 to 1024 commands

      FifoOwner:
        summary: >-
          A place in the virtual grid of cores. Without a row, it belongs to all rows, and likewise
          for the column.
        parameters:
          row: optional<int>
          column: optional<int>

      DmaPattern:
        summary: The elements that a DMA visits, in order. Without sizes, it visits the whole object.
        parameters:
          sizes: {type: list<int>, default: []}
          strides: {type: list<int>, default: []}
          offset: {type: int, default: 0}
          steps: {type: list<int>, default: [], summary: What each of the DMA's indices adds to the offset.}
        checks:
          - require: len(sizes) == len(strides) and min(sizes + [1]) >= 1
            message: every size must be positive and have a stride
          - require: min(strides + steps + [offset]) >= 0
            message: a DMA cannot count backwards

      # A finished design as data, which both back ends are written from.

      FifoSetup:
        summary: A placed FIFO.
        parameters:
          label: string
          shape: list<int>
          element: element_type
          layout: ArrayLayout
          tiles: {type: list<TilePosition>, summary: Each has its own copy of the objects.}
          depth: int
          argument: {type: optional<int>, summary: "In DRAM, the tensor of the launch that it shows."}

      StreamSetup:
        summary: A stream between two FIFOs, which are given by their labels.
        parameters:
          source: string
          target: string
          read: DmaPattern
          write: DmaPattern
          source_channel: int
          target_channel: int

      ArrayInstruction:
        summary: A step of a core's program or of the control code.
        parameters:
          opcode: ArrayOpcode
          fifos: {type: list<int>, default: [], summary: "The op's operands, among the program's FIFOs."}
          numbers:
            type: list<int>
            default: []
            summary: >-
              A count; or the position of each object among those held; or a DMA's offset and then its
              step in each loop around it.
          intrinsic: optional<TileIntrinsic>
          chain: optional<Chain>

      CoreSetup:
        summary: A core, and the FIFOs that its program is given.
        parameters:
          tile: TilePosition
          program: int
          fifos: list<string>
          modes: list<FifoAccess>

      DesignSetup:
        summary: All that the array is configured with for one design.
        parameters:
          symbol: string
          op: string
          fifos: list<FifoSetup>
          streams: list<StreamSetup>
          programs: {type: list<list<ArrayInstruction>>, summary: Cores that do the same share one.}
          cores: list<CoreSetup>
          queues: {type: list<string>, summary: The FIFOs in DRAM that the control code drives.}
          control: list<ArrayInstruction>

    families:
      in_design:
        traits: [compile_time, short_text]
        effects: [read, write]

      dma_copy:
        extends: in_design
        types: {T: any}
        operands:
          source: {element: T}
          target: {element: T}

      fifo_lock:
        extends: in_design
        operands:
          fifo: {}
        attributes:
          port: FifoPort
          count: {type: int, default: 1}
        checks:
          - require: count >= 1
            message: "the count must be positive, not {count}"

    ops:
      # Ops of the program

      launch:
        summary: >-
          Runs a design. Its arguments are the inputs and then the result, each as one row-major matrix
          in the DRAM that the host and the array share.
        traits: [pure]
        layouts: [dram, row_major, interleaved]
        operands:
          inputs: {variadic: true}
        attributes:
          design: string
          shape: list<int>
          element: element_type
        results:
          result: {element: element, shape: shape}

      windows:
        summary: >-
          Lays out a convolution's windows, on the host, as the left matrix of each group. A row holds
          one window, tap after tap. What lies beyond the image or the last window is zero.
        traits: [pure]
        layouts: [dram, row_major, interleaved]
        types: {T: number}
        operands:
          input: {element: T, rank: 3, summary: "[images, pixels, channels]"}
        attributes:
          window: Window
          shape: {type: list<int>, summary: "[groups, rows, columns]"}
        results:
          result: {element: T, shape: shape}
        checks:
          - require: len(shape) == 3 and shape[0] >= 1 and input.shape[2] % shape[0] == 0
            message: "{shape} is not [groups, rows, columns] for {input.shape[2]} channels"
          - *pixels_match_window
          - require: >-
              shape[1] >= input.shape[0] * prod(window_positions(window))
              and shape[2] >= prod(window.kernel) * (input.shape[2] // shape[0])
            message: "the windows do not fit {shape}"

      # The structure of a design

      design:
        summary: One configuration of the array. It stands in the module, after the program.
        family: in_design
        attributes:
          symbol: string
          op: {type: string, default: matmul, summary: What the statistics call it.}
        region: []
        checks:
          - require: symbol != op
            message: "a design needs a name of its own, not '{op}'"

      loop:
        summary: Runs its body for the indices 0, 1, ... in turn.
        family: in_design
        attributes:
          count: int
        region: [index]
        checks:
          - require: count >= 1
            message: "a loop runs at least once, not {count} times"

      parallel:
        summary: Runs its body for each place of a virtual grid of cores, in any order.
        family: in_design
        attributes:
          grid: Grid
        region: [row, column]

      core:
        summary: >-
          Code for one core. Its place in the virtual grid is given by indices, or once they are
          unrolled by `owner`.
        family: in_design
        operands:
          row: &optional_index {element: i64, rank: 0, optional: true}
          column: *optional_index
        attributes:
          owner: {type: FifoOwner, default: {}}
          tile: optional<TilePosition>
        region: []

      # Memory

      buffer:
        summary: >-
          Memory at the level that its layout names. It holds a matrix for each owner, as [owner rows,
          owner columns, rows, columns], or just one. Two buffers are never the same.
        traits: [compile_time, short_text]
        effects: [allocate]
        attributes:
          label: string
          shape: list<int>
          element: element_type
          argument: {type: optional<int>, summary: "In DRAM, which tensor of the launch it is."}
        results:
          result: {element: element, shape: shape, layouts: fifo}
        checks:
          - require: len(shape) in [2, 4] and min(shape) >= 1
            message: "a buffer has 2 or 4 positive sizes, not {shape}"

      fifo:
        summary: >-
          A logical object FIFO, whose objects are one owner's matrix of a buffer. The buffer and the
          owner are its key, so equal ops are the same FIFO. The owner is given as for `core`.
        traits: [pure, view, compile_time, short_text]
        layouts: fifo
        types: {T: any}
        operands:
          buffer: {element: T}
          row: *optional_index
          column: *optional_index
        attributes:
          owner: {type: FifoOwner, default: {}}
          tiles: {type: list<TilePosition>, default: [], summary: Several tiles make a broadcast.}
          depth: {type: optional<int>, summary: How many objects each tile holds.}
        results:
          result: {element: T, shape: "buffer.shape[-2:]"}
        checks:
          - require: depth is None or depth >= 1
            message: a FIFO holds at least one object
          - require: result.layout == buffer.layout
            message: a FIFO has the layout of its buffer

      # Movement

      dma:
        summary: >-
          Copies from the next object of one FIFO into the next of another. Several DMAs that read one
          FIFO split its objects, and several that write one join them.
        family: dma_copy
        operands:
          indices: {element: i64, rank: 0, variadic: true}
        attributes:
          read: {type: DmaPattern, default: {}}
          write: {type: DmaPattern, default: {}}
          packets: {type: bool, default: false, summary: Whether it may share channels with others.}
        checks:
          - &same_amount
            require: >-
              prod(read.sizes if len(read.sizes) >= 1 else source.shape)
              == prod(write.sizes if len(write.sizes) >= 1 else target.shape)
            message: a DMA must write as many elements as it reads
          - require: len(read.steps) in [0, len(indices)] and len(write.steps) in [0, len(indices)]
            message: "a pattern has no steps, or one for each of the {len(indices)} indices"

      stream:
        summary: >-
          The route of all DMAs between two FIFOs. On the chip it is circular, and copies whenever the
          locks let it. At a shim tile it copies once for each `dma` of the control code.
        family: dma_copy
        attributes:
          read: {type: DmaPattern, default: {}}
          write: {type: DmaPattern, default: {}}
          packets: {type: bool, default: false}
          source_channel: optional<int>
          target_channel: optional<int>
        checks:
          - *same_amount

      # What a core does

      acquire:
        summary: Waits until the core holds `count` objects. Those that it holds already count.
        family: fifo_lock

      release:
        summary: Hands the oldest `count` objects to the other side.
        family: fifo_lock

      access:
        summary: Gives a core an object of a FIFO, by its position among those held.
        family: in_design
        types: {T: any}
        operands:
          fifo: {element: T, shape: [rows, columns]}
        attributes:
          mode: FifoAccess
          position: {type: int, default: 0}
        results:
          result: {element: T, shape: [rows, columns]}
        checks:
          - require: position >= 0
            message: "the position cannot be {position}"

      zero:
        summary: Clears a scratch object.
        family: in_design
        operands:
          sums: {rank: 2}

      multiply:
        summary: Adds a product to a scratch object, with one of the core's vector intrinsics.
        family: in_design
        types: {T: number}
        operands:
          sums: {element: [f32, i32], shape: [m, n]}
          a: {element: T, shape: [m, k]}
          b: {element: T, shape: [k, n]}
        attributes:
          intrinsic: TileIntrinsic

      apply:
        summary: Writes an element-wise function of some objects. One of a single row is repeated.
        family: in_design
        operands:
          output: {rank: 2}
          inputs: {rank: 2, variadic: true}
        attributes:
          chain: {type: Chain, default: {}}
        checks:
          - *chain_gets_inputs
          - require: all(each.shape in [output.shape, [1, output.shape[1]]] for each in inputs)
            message: "every input must have the shape {output.shape}, or be one row of it"
