// RUN: meshc opt %s -p fold-affine,fold-constants | filecheck %s

// The mean becomes the bias, and the weights stay as they are.
// CHECK-LABEL: [-1.0, -2.0]
// CHECK: meshc.matmul(%x, %w, bias = %0)
// CHECK-SAME: loc("p")
// CHECK-NEXT: meshc.mul
// CHECK-NEXT: meshc.add
// CHECK-NEXT: return
func.func @batch_norm(%x: tensor<3x2xf32>) -> tensor<3x2xf32> {
  %w = meshc.constant() <shape = [2, 2], element = f32, reals = [1.0, 2.0, 3.0, 4.0]> : () -> tensor<2x2xf32> loc("w")
  %mean = meshc.constant() <shape = [2], element = f32, reals = [1.0, 2.0]> : () -> tensor<2xf32> loc("mean")
  %scale = meshc.constant() <shape = [2], element = f32, reals = [10.0, 100.0]> : () -> tensor<2xf32> loc("scale")
  %shift = meshc.constant() <shape = [2], element = f32, reals = [5.0, 6.0]> : () -> tensor<2xf32> loc("shift")
  %p = meshc.matmul(%x, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32> loc("p")
  %a = meshc.sub(%p, %mean) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32> loc("a")
  %b = meshc.mul(%a, %scale) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32> loc("b")
  %y = meshc.add(%b, %shift) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32> loc("y")
  func.return %y : tensor<3x2xf32>
}

// -----

// CHECK-LABEL: @product_with_two_users
// CHECK: meshc.add(%p, %shift)
func.func @product_with_two_users(%x: tensor<3x2xf32>) -> (tensor<3x2xf32>, tensor<3x2xf32>) {
  %w = meshc.constant() <shape = [2, 2], element = f32, reals = [1.0, 2.0, 3.0, 4.0]> : () -> tensor<2x2xf32>
  %shift = meshc.constant() <shape = [2], element = f32, reals = [5.0, 6.0]> : () -> tensor<2xf32>
  %p = meshc.matmul(%x, %w) : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %y = meshc.add(%p, %shift) : (tensor<3x2xf32>, tensor<2xf32>) -> tensor<3x2xf32>
  func.return %p, %y : tensor<3x2xf32>, tensor<3x2xf32>
}

// -----

// CHECK-LABEL: @shift_per_row
// CHECK: meshc.add(%p, %shift)
func.func @shift_per_row(%x: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %w = meshc.constant() <shape = [2, 2], element = f32, reals = [1.0, 2.0, 3.0, 4.0]> : () -> tensor<2x2xf32>
  %shift = meshc.constant() <shape = [2, 1], element = f32, reals = [5.0, 6.0]> : () -> tensor<2x1xf32>
  %p = meshc.matmul(%x, %w) : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  %y = meshc.add(%p, %shift) : (tensor<2x2xf32>, tensor<2x1xf32>) -> tensor<2x2xf32>
  func.return %y : tensor<2x2xf32>
}

// -----

// The product might overflow without its scales.
// CHECK-LABEL: @scaled_queries_and_keys
// CHECK: meshc.matmul(%a, %b)
// CHECK-NEXT: return
func.func @scaled_queries_and_keys(%q: tensor<3x2xf32>, %k: tensor<2x3xf32>) -> tensor<3x3xf32> {
  %half = meshc.constant() <shape = [], element = f32, reals = [0.5]> : () -> tensor<f32>
  %a = meshc.mul(%q, %half) : (tensor<3x2xf32>, tensor<f32>) -> tensor<3x2xf32>
  %b = meshc.mul(%half, %k) : (tensor<f32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  %y = meshc.matmul(%a, %b) : (tensor<3x2xf32>, tensor<2x3xf32>) -> tensor<3x3xf32>
  func.return %y : tensor<3x3xf32>
}
