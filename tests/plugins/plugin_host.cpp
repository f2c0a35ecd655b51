// Takes the plugin through its life, in the order that TensorRT's headers describe, on the emulated GPU.
#include <NvInferRuntime.h>

#include <cassert>
#include <cmath>
#include <memory>
#include <vector>

using namespace nvinfer1;
using Plugin = std::unique_ptr<IPluginV3>;

extern "C" IPluginCreatorInterface* const* getCreators(int32_t& count);
extern "C" void rsedge_plugin_bypass(int32_t on);

namespace {

// The plugin only passes dimensions on, so a number in a pointer can stand for one.
const IDimensionExpr* dimension(int64_t size) { return reinterpret_cast<const IDimensionExpr*>(size); }

struct Constants : apiv::VExprBuilder {
  const IDimensionExpr* constant(int64_t value) override { return dimension(value); }
  const IDimensionExpr* operation(DimensionOperation, const IDimensionExpr&, const IDimensionExpr&) override {
    abort();
  }
  const IDimensionExpr* declareSizeTensor(int32_t, const IDimensionExpr&, const IDimensionExpr&) override { abort(); }
};

struct ExprBuilder : IExprBuilder {
  Constants constants;
  ExprBuilder() { mImpl = &constants; }
};

bool has_shape(const DimsExprs& shape, std::vector<int64_t> sizes) {
  bool same = shape.nbDims == int(sizes.size());
  for (size_t i = 0; same && i < sizes.size(); ++i) same = shape.d[i] == dimension(sizes[i]);
  return same;
}

template <typename Capability>
Capability& as(const Plugin& plugin, PluginCapabilityType type) {
  return *static_cast<Capability*>(plugin->getCapabilityInterface(type));
}

DynamicPluginTensorDesc dynamic_input(int64_t columns) {
  const Dims smallest = {3, {1, 1, columns}}, largest = {3, {4, 100, columns}};
  return {{{3, {-1, -1, columns}}, DataType::kFLOAT, TensorFormat::kLINEAR, 1}, smallest, largest, largest};
}

// Returns the workspace's size.
size_t build(IPluginV3OneBuild& plugin) {
  DataType inputs[2] = {DataType::kFLOAT, DataType::kFLOAT}, outputs[4];
  assert(plugin.getNbOutputs() == 4 && plugin.getOutputDataTypes(outputs, 4, inputs, 2) == 0);
  assert(outputs[0] == DataType::kINT32 && outputs[1] == DataType::kFLOAT);
  assert(outputs[2] == DataType::kFLOAT && outputs[3] == DataType::kINT32);

  ExprBuilder builder;
  DimsExprs given[2] = {{3, {dimension(7), dimension(99), dimension(4)}},
                        {3, {dimension(7), dimension(99), dimension(2)}}};
  DimsExprs shapes[4];
  assert(plugin.getOutputShapes(given, 2, nullptr, 0, shapes, 4, builder) == 0);
  assert(has_shape(shapes[0], {7, 1}) && has_shape(shapes[1], {7, 3, 4}));
  assert(has_shape(shapes[2], {7, 3}) && has_shape(shapes[3], {7, 3}));
  assert(plugin.getOutputShapes(given, 1, nullptr, 0, shapes, 4, builder) != 0);

  DynamicPluginTensorDesc tensors[6] = {dynamic_input(4), dynamic_input(2)};
  for (int i = 0; i < 6; ++i) {
    tensors[i].desc.type = DataType::kHALF;
    assert(!plugin.supportsFormatCombination(i, tensors, 2, 4));
    tensors[i].desc.type = i < 2 ? inputs[i] : outputs[i - 2];
    assert(plugin.supportsFormatCombination(i, tensors, 2, 4));
  }
  const DynamicPluginTensorDesc swapped[2] = {tensors[1], tensors[0]};
  assert(plugin.configurePlugin(swapped, 2, tensors + 2, 4) != 0);
  tensors[0].max.d[1] = 128;  // a looser bound than that of the scores
  assert(plugin.configurePlugin(tensors, 2, tensors + 2, 4) == 0);
  return plugin.getWorkspaceSize(tensors, 2, tensors + 2, 4);
}

// Two pictures of the same three boxes, of which the first two are equal. The second picture has nothing in it.
void execute(IPluginV3OneRuntime& plugin, size_t workspace_bytes) {
  const std::vector<float> boxes = {0, 0, 9, 9, 0, 0, 9, 9, 20, 20, 30, 40, 0, 0, 9, 9, 0, 0, 9, 9, 20, 20, 30, 40};
  const std::vector<float> scores = {0.8f, 0, 0.9f, 0, 0, 0.6f, 0, 0, 0, 0, 0, 0};
  std::vector<int32_t> counts(2, -1), classes(6, -1);
  std::vector<float> kept_boxes(24, NAN), kept_scores(6, NAN);
  std::vector<char> workspace(workspace_bytes, -1);
  PluginTensorDesc shapes[2] = {}, output_shapes[4] = {};
  shapes[0].dims = {3, {2, 3, 4}}, shapes[1].dims = {3, {2, 3, 2}};
  const void* inputs[] = {boxes.data(), scores.data()};
  void* outputs[] = {counts.data(), kept_boxes.data(), kept_scores.data(), classes.data()};

  PluginTensorDesc unequal[2] = {shapes[0], shapes[1]};
  unequal[0].dims.d[1] = 4;
  assert(plugin.onShapeChange(unequal, 2, output_shapes, 4) != 0);
  assert(plugin.setTactic(0) == 0 && plugin.onShapeChange(shapes, 2, output_shapes, 4) == 0);
  rsedge_plugin_bypass(1);
  assert(plugin.enqueue(shapes, output_shapes, inputs, outputs, workspace.data(), nullptr) == 0 && counts[0] == -1);
  rsedge_plugin_bypass(0);
  assert(plugin.enqueue(shapes, output_shapes, inputs, outputs, workspace.data(), nullptr) == 0);

  assert((counts == std::vector<int32_t>{3, 0}) && (classes == std::vector<int32_t>{0, 1, 0, 0, 0, 0}));
  assert(kept_scores[0] == 0.9f && kept_scores[1] == 0.6f && std::abs(kept_scores[2] - 0.8 * std::exp(-1)) < 1e-6);
  assert(kept_boxes[7] == 40 && kept_boxes[23] == 0 && kept_scores[3] == 0);
}

}  // namespace

int main() {
  int32_t count = 0;
  auto& creator = *static_cast<IPluginCreatorV3One*>(getCreators(count)[0]);
  assert(count == 1);

  const int32_t rows = 3;
  const float sigma = 1;
  const PluginField fields[] = {{"max_output_boxes", &rows, PluginFieldType::kINT32, 1},
                                {"sigma", &sigma, PluginFieldType::kFLOAT32, 1}};
  const PluginFieldCollection collection = {2, fields};
  Plugin plugin(creator.createPlugin("layer", &collection, TensorRTPhase::kBUILD));
  plugin.reset(plugin->clone());
  assert(!strcmp(as<IPluginV3OneCore>(plugin, PluginCapabilityType::kCORE).getPluginName(), creator.getPluginName()));
  const size_t workspace_bytes = build(as<IPluginV3OneBuild>(plugin, PluginCapabilityType::kBUILD));

  const auto runtime = [&]() -> auto& { return as<IPluginV3OneRuntime>(plugin, PluginCapabilityType::kRUNTIME); };
  plugin.reset(creator.createPlugin("layer", runtime().getFieldsToSerialize(), TensorRTPhase::kRUNTIME));
  plugin.reset(runtime().attachToContext(nullptr));
  execute(runtime(), workspace_bytes);
}
