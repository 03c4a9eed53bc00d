// The little of Unity's engine that Barracuda's importer and CPU code need.
// What belongs to textures, the GPU or Burst only has to compile.
using System;
using System.Linq;
using System.Runtime.InteropServices;

namespace UnityEditor { }
namespace UnityEngine.Android { }
namespace UnityEngine.Scripting { class PreserveAttribute : Attribute { } }
namespace UnityEngine.Profiling
{
    static class Profiler
    {
        public static void BeginSample(string name) { }
        public static void EndSample() { }
    }
}
namespace UnityEngine.Assertions
{
    static class Assert
    {
        public static void IsTrue(bool holds, string why = "") { if (!holds) throw new Exception("Assertion: " + why); }
        public static void IsFalse(bool holds, string why = "") => IsTrue(!holds, why);
        public static void IsNotNull(object value, string why = "") => IsTrue(value != null, why);
        public static void AreEqual<T>(T a, T b, string why = "") => IsTrue(Equals(a, b), why);
        public static void AreNotEqual<T>(T a, T b, string why = "") => IsFalse(Equals(a, b), why);
    }
}
namespace UnityEngine
{
    public class Object { public string name; }
    public class Texture : Object { public int width, height; }
    public class Texture2D : Texture { public dynamic GetPixels() => null; }
    public class Texture3D : Texture { }
    public class RenderTexture : Texture { public RenderTexture(params object[] _) { } }
    public class ComputeBuffer { public int count, stride; public void SetData(params object[] _) { } }
    public struct Rect
    {
        public float xMin, xMax, yMin, yMax, width, height;
        public Rect(params float[] _) : this() { }
        public static Rect MinMaxRect(params float[] _) => default;
        public bool Overlaps(Rect _) => false;
    }
    public struct Color { public float r, g, b, a; }
    public struct Vector4 { public static Vector4 one, zero; public Vector4(params float[] _) { } }
    public abstract class CustomYieldInstruction { public abstract bool keepWaiting { get; } }
    public enum RenderTextureFormat { Default }
    public enum RuntimePlatform { LinuxPlayer, IPhonePlayer, OSXPlayer, OSXEditor }
    public enum LogType { Log, Warning, Error }
    public enum StackTraceLogType { None }
    static class SystemInfo { public static bool supportsComputeShaders; }
    static class Time { public static float realtimeSinceStartup; }
    static class Application
    {
        public static bool isEditor;
        public static RuntimePlatform platform;
        public static string streamingAssetsPath;
        public static StackTraceLogType GetStackTraceLogType(LogType _) => default;
        public static void SetStackTraceLogType(LogType _, StackTraceLogType __) { }
    }
    static class Debug
    {
        public static bool isDebugBuild;
        public static void Assert(bool holds, string why = "") => Assertions.Assert.IsTrue(holds, why);
        public static void Log(object text, Object _ = null) { }
        public static void LogWarning(object text, Object _ = null) => Console.WriteLine($"Warning: {text}");
        public static void LogError(object text, Object _ = null) => throw new Exception($"{text}");
    }
    static class Random
    {
        public struct State { public System.Random generator; }
        public static State state = new State { generator = new System.Random(0) };
        public static void InitState(int seed) => state.generator = new System.Random(seed);
        public static float value => (float)state.generator.NextDouble();
    }
    static class Mathf
    {
        public const float Epsilon = float.Epsilon, NegativeInfinity = float.NegativeInfinity;
        public static float Abs(float x) => Math.Abs(x);
        public static int Abs(int x) => Math.Abs(x);
        public static float Acos(float x) => (float)Math.Acos(x);
        public static float Asin(float x) => (float)Math.Asin(x);
        public static float Atan(float x) => (float)Math.Atan(x);
        public static float Ceil(float x) => (float)Math.Ceiling(x);
        public static float Cos(float x) => (float)Math.Cos(x);
        public static float Exp(float x) => (float)Math.Exp(x);
        public static float Floor(float x) => (float)Math.Floor(x);
        public static int FloorToInt(float x) => (int)Math.Floor(x);
        public static float Log(float x) => (float)Math.Log(x);
        public static float Pow(float x, float y) => (float)Math.Pow(x, y);
        public static float Round(float x) => (float)Math.Round(x);
        public static float Sign(float x) => x < 0 ? -1 : 1;
        public static float Sin(float x) => (float)Math.Sin(x);
        public static float Sqrt(float x) => (float)Math.Sqrt(x);
        public static float Tan(float x) => (float)Math.Tan(x);
        public static float Max(float x, float y) => Math.Max(x, y);
        public static int Max(params int[] all) => all.Max();
        public static float Min(float x, float y) => Math.Min(x, y);
        public static int Min(params int[] all) => all.Min();
        public static float Clamp(float x, float low, float high) => Min(Max(x, low), high);
        public static int Clamp(int x, int low, int high) => Min(Max(x, low), high);
        public static bool Approximately(float x, float y) => Abs(x - y) <= 1e-6f * Max(Abs(x), Abs(y));
    }
}
namespace Unity.Mathematics
{
    public struct half
    {
        short bits;
        public static explicit operator half(float _) => throw new NotSupportedException();
        public static implicit operator float(half _) => throw new NotSupportedException();
    }
}
namespace Unity.Jobs
{
    public struct JobHandle { public void Complete() { } }
    public interface IJob { void Execute(); }
    static class Jobs
    {
        public static JobHandle Schedule(this IJob job, JobHandle after) { job.Execute(); return after; }
    }
}
namespace Unity.Collections
{
    public enum Allocator { Invalid, None, Temp, TempJob, Persistent }
    class ReadOnlyAttribute : Attribute { }
    public class NativeArray<T>
    {
        readonly T[] values;
        public NativeArray(int length, Allocator _) => values = new T[length];
        public int Length => values.Length;
        public ref T this[int index] => ref values[index];
    }
}
namespace Unity.Collections.LowLevel.Unsafe
{
    class NativeDisableUnsafePtrRestrictionAttribute : Attribute { }
    static unsafe class NativeArrayUnsafeUtility
    {
        public static NativeArray<T> ConvertExistingDataToNativeArray<T>(void* _, int __, Allocator ___) => null;
    }
    static unsafe class UnsafeUtility
    {
        public static int SizeOf<T>() where T : unmanaged => sizeof(T);
        public static int AlignOf<T>() where T : unmanaged => sizeof(T);
        public static bool IsValidAllocator(Allocator kind) => kind > Allocator.None;
        public static void* Malloc(long size, int _, Allocator __) => (void*)Marshal.AllocHGlobal((IntPtr)size);
        public static void Free(void* memory, Allocator _) => Marshal.FreeHGlobal((IntPtr)memory);
        public static T ReadArrayElement<T>(void* source, int index) where T : unmanaged => ((T*)source)[index];
        public static void WriteArrayElement<T>(void* destination, int index, T value) where T : unmanaged => ((T*)destination)[index] = value;
        public static void CopyStructureToPtr<T>(ref T value, void* destination) where T : unmanaged => *(T*)destination = value;
        public static void MemCpy(void* destination, void* source, long size) => Buffer.MemoryCopy(source, destination, size, size);
        public static void MemCpyReplicate(void* destination, void* source, int size, int count) => MemCpyStride(destination, size, source, 0, size, count);
        public static void MemClear(void* destination, long size) => MemSet(destination, 0, size);
        public static void MemSet(void* destination, byte value, long size)
        {
            for (long index = 0; index < size; index++) ((byte*)destination)[index] = value;
        }
        public static void MemCpyStride(void* destination, int destinationStride, void* source, int sourceStride, int elementSize, int count)
        {
            for (long index = 0; index < count; index++)
                MemCpy((byte*)destination + index * destinationStride, (byte*)source + index * sourceStride, elementSize);
        }
    }
}
namespace Unity.Barracuda
{
    public class NNModel : UnityEngine.Object { public dynamic modelData; }
    static class ComputeInfo
    {
        public enum ChannelsOrder { NHWC, NCHW }
        public static ChannelsOrder channelsOrder;
    }
    // The importer folds constants with these, so here they are the plain CPU operators.
    class BurstCPUOps : UnsafeArrayCPUOps { public BurstCPUOps(ITensorAllocator allocator = null) : base(allocator) { } }
    class ReferenceComputeOps : ReferenceCPUOps
    {
        public ReferenceComputeOps(params object[] _) { }
        public void TensorToRenderTexture(params object[] _) { }
    }
    class ComputeOps : ReferenceComputeOps { public ComputeOps(params object[] _) { } }
    class PrecompiledComputeOps : ReferenceComputeOps { public PrecompiledComputeOps(params object[] _) { } }
    class PixelShaderOps : ReferenceComputeOps { public PixelShaderOps(params object[] _) { } }
    class ComputeVarsWithSharedModel : DefaultVars { }
    class ComputeShaderSingleton { public static dynamic Instance; }
    class BurstTensorData : UnsafeArrayTensorData
    {
        public Jobs.JobHandle fence, reuse;
        BurstTensorData() : base((ArrayTensorData)null) { }
    }
    class ComputeTensorData : ArrayTensorData
    {
        public ComputeInfo.ChannelsOrder channelsOrder;
        public ComputeTensorData(object buffer, object shape, int offset, string name, object order) : base(0) { }
    }
    class TextureAsTensorData : ArrayTensorData
    {
        public enum Flip { None, Y }
        public enum InterpretDepthAs { Batch, Channels }
        public enum InterpretColorAs { AverageMultipleChannels }
        public TensorShape shape;
        public TextureAsTensorData(params object[] _) : base(0) { }
    }
}
namespace Unity.Burst.Intrinsics.X86
{
    static class Popcnt { public static int popcnt_u32(uint bits) => Convert.ToString(bits, 2).Count(bit => bit == '1'); }
}
