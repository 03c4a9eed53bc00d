// Runs an .onnx file through Barracuda's importer and CPU worker, fed as ML-Agents 2.x feeds it.
// Usage: Runner MODEL FOLDER AGENTS. It reads NAME.in for each input, and writes NAME.out.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using Unity.Barracuda;

static class Runner
{
    // Tensors' finalizers fail once their allocator is gone, so the process ends without them.
    [System.Runtime.InteropServices.DllImport("libc.so.6")]
    static extern void _exit(int status);

    static void Main(string[] words)
    {
        var model = new Unity.Barracuda.ONNX.ONNXModelConverter(true).Convert(File.ReadAllBytes(words[0]));
        foreach (var warning in model.Warnings)
            Console.WriteLine($"Warning: {warning.LayerName}: {warning.Message}");
        var vars = new DefaultVars();
        var worker = new GenericWorker(
            BarracudaBackendsFactory.PatchModel(model, null), new UnsafeArrayCPUOps(vars.GetAllocator()), vars);

        var inputs = new Dictionary<string, Tensor>();
        foreach (var input in model.inputs)
        {
            var bytes = File.ReadAllBytes(Path.Combine(words[1], input.name + ".in"));
            var values = new float[Math.Max(bytes.Length / 4, int.Parse(words[2]))];
            Buffer.BlockCopy(bytes, 0, values, 0, bytes.Length);
            // Sensors write flat into a tensor of the model's own height, width and channels.
            var sides = input.shape.Skip(input.shape.Length - 3).ToArray();
            inputs[input.name] = new Tensor(int.Parse(words[2]), sides[0], sides[1], sides[2], values);
        }
        worker.Execute(inputs);

        foreach (var name in model.outputs)
        {
            var output = worker.PeekOutput(name);
            var shape = $"{output.batch} {output.height} {output.width} {output.channels}";
            var values = output.ToReadOnlyArray().Take(output.length).Select(value => value.ToString("R"));
            File.WriteAllLines(Path.Combine(words[1], name + ".out"), values.Prepend(shape));
        }
        _exit(0);
    }
}
