// The matmul that docs/internals/array-passes.md walks through:
//
//   meshc opt matmul.mlir -p attach-array,tile-products,design --print-after-all

func.func @main(%a: tensor<32x384xi8>, %b: tensor<384x32xi8>) -> tensor<32x32xi32> {
  %0 = meshc.cast(%a) <element = i32> : (tensor<32x384xi8>) -> tensor<32x384xi32>
  %1 = meshc.cast(%b) <element = i32> : (tensor<384x32xi8>) -> tensor<384x32xi32>
  %c = meshc.matmul(%0, %1) : (tensor<32x384xi32>, tensor<384x32xi32>) -> tensor<32x32xi32> loc("fc")
  func.return %c : tensor<32x32xi32>
}
